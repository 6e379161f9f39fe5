// How the calls that amd.h and nvidia.h list are found in a library.
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
#define LOOK_UP(result, name, ...) name = dlsym(library, #name);
#define REQUIRE(result, name, ...) \
	if (!(name = dlsym(library, #name))) \
		return explain(problem, room);

// IF_PRESENT makes an optional call, and succeeds where the library lacks it.
#define IF_PRESENT(name, ...) (name ? name(__VA_ARGS__) : 0)

static inline bool explain(char *problem, size_t room)
{
	snprintf(problem, room, "%s", dlerror());
	return false;
}
