/* SPDX-License-Identifier: MIT */
/* Circular lists whose entries can leave without knowing which list holds them. */
#ifndef SHUNT_BASE_LIST_H
#define SHUNT_BASE_LIST_H

#include "base/util.h"

struct list {
	struct list *next;
	struct list *prev;
};

static inline void list_init(struct list *list)
{
	list->next = list;
	list->prev = list;
}

/* For an entry: whether it is on no list. */
static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_append(struct list *list, struct list *entry)
{
	entry->next = list;
	entry->prev = list->prev;
	list->prev->next = entry;
	list->prev = entry;
}

/* Harmless for an entry that is on no list. */
static inline void list_remove(struct list *entry)
{
	entry->prev->next = entry->next;
	entry->next->prev = entry->prev;
	list_init(entry);
}

#define list_first(list, type, member) container_of((list)->next, type, member)

/* NOLINTBEGIN(bugprone-macro-parentheses): `type *item` is a declaration. */
/* The body may remove the current entry, and no other. */
#define list_for_each(item, list, type, member)                           \
	for (type *item = list_first(list, type, member),                 \
		  *item##_next = list_first(&item->member, type, member); \
	     &item->member != (list);                                     \
	     item = item##_next, item##_next = list_first(&item->member, type, member))
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
