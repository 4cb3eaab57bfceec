#pragma once

// LAMELLAR_ASAN and LAMELLAR_TSAN keep their arguments only in a build with that sanitizer.

#ifdef __has_feature
#define LAMELLAR_HAS_FEATURE(name) __has_feature(name)
#else
#define LAMELLAR_HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || LAMELLAR_HAS_FEATURE(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define LAMELLAR_ASAN(...) __VA_ARGS__
#else
#define LAMELLAR_ASAN(...)
#endif

#if defined(__SANITIZE_THREAD__) || LAMELLAR_HAS_FEATURE(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define LAMELLAR_TSAN(...) __VA_ARGS__
#else
#define LAMELLAR_TSAN(...)
#endif
