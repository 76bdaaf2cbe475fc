#include "view/stock.h"

#include <fcntl.h>

#include "base/io.h"
#include "view/walk.h"

struct stock {
	struct live_rules rules;
	struct view *view;
};

static int note(const struct live_entry *entry, void *context, struct err *err)
{
	struct stock *stock = context;

	if (!live_is_writable(stock->view, entry->path) || !entry->mode)
		return 0;
	if (!live_why_forbidden(&stock->rules, entry->path, entry->mode, entry->link))
		return 1;
	if (entry->link)
		strv_add_all(&stock->view->known_links, entry->path, entry->link);
	else
		strv_add(&stock->view->guarded, entry->path);
	return 0;
}

int live_take_stock(struct view *view, struct err *err)
{
	AUTO_CLOSE int root_fd = open("/", O_PATH | O_CLOEXEC);
	struct stock stock = { .view = view };

	live_rules_init(&stock.rules, view, root_fd);

	int r = live_walk_all(&stock.rules, note, &stock, err);

	live_rules_free(&stock.rules);
	return r;
}
