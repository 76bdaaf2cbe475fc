/* What package tools get from the host: their download caches and their mirrors' addresses. */
#pragma once

#include "policy/mirrors.h"
#include "view/places.h"
#include "view/view.h"
#include "wire/setup.h"

/* After all other mounts. A cache that the host does not have is only worth a notice. */
void downloads_add_caches(const struct strv *names, const struct places *places, struct view *view,
			  struct guest_setup *setup, struct strv *notices);

void downloads_add_mirrors(const struct mirrors *mirrors, struct guest_setup *setup);
