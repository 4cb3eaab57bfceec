#pragma once

/// Marks what the shared library exports; everything else in it is hidden.
#define LAMELLAR_EXPORT __attribute__((visibility("default")))

/// Keeps a template's instances in the executable or library that uses them.
#define LAMELLAR_MODULE_LOCAL __attribute__((visibility("hidden")))
