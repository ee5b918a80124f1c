/* SPDX-License-Identifier: MIT */
/* Loads the parts of Shunt that need an outside library. */
#ifndef SHUNT_BASE_PLUGIN_H
#define SHUNT_BASE_PLUGIN_H

/* A plug-in exports one table, and calls the library only through tables given to it. */
#define SHUNT_PLUGIN_EXPORT __attribute__((visibility("default")))

/*
 * Returns `symbol` of libshunt-plugin-NAME.so in libshunt's directory, which stays
 * loaded; or NULL, with the cause in shunt_last_error().
 */
const void *shunt_plugin_load(const char *name, const char *symbol);

#endif
