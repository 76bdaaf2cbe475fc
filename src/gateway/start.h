/*
 * Starting the gateway. Most sandboxes never use the network, and a confined monitor can start
 * nothing, so a fork of the monitor waits for the guest's first byte. It never reads that byte: it
 * jails the gateway, and then ends as the gateway does.
 */
#pragma once

#include "base/child.h"
#include "policy/network.h"

/* The monitor's ends of what link.h describes. */
struct gateway_ends {
	int stream_fd, events_fd, rules_fd, errors_fd;
	int unread_rules_fd; /* the gateway's end too */
};

/* Binds the published ports. `inspector_fd` may be -1. */
MUST_USE int gateway_start(const struct network_policy *policy, int inspector_fd,
			   struct child *starter, struct gateway_ends *ends, struct err *err);
