// Clang's thread-safety annotations, which `-Wthread-safety` checks. Other compilers see nothing.
#pragma once

#if defined(__clang__)
#define LAMELLAR_THREAD_ANNOTATION(annotation) __attribute__((annotation))
#else
#define LAMELLAR_THREAD_ANNOTATION(annotation)
#endif

#define LAMELLAR_CAPABILITY LAMELLAR_THREAD_ANNOTATION(capability("lock"))
#define LAMELLAR_SCOPED_CAPABILITY LAMELLAR_THREAD_ANNOTATION(scoped_lockable)
#define LAMELLAR_GUARDED_BY(lock) LAMELLAR_THREAD_ANNOTATION(guarded_by(lock))
#define LAMELLAR_PT_GUARDED_BY(lock) LAMELLAR_THREAD_ANNOTATION(pt_guarded_by(lock))
#define LAMELLAR_REQUIRES(...) LAMELLAR_THREAD_ANNOTATION(requires_capability(__VA_ARGS__))
#define LAMELLAR_EXCLUDES(...) LAMELLAR_THREAD_ANNOTATION(locks_excluded(__VA_ARGS__))
#define LAMELLAR_ACQUIRE(...) LAMELLAR_THREAD_ANNOTATION(acquire_capability(__VA_ARGS__))
#define LAMELLAR_TRY_ACQUIRE(...) LAMELLAR_THREAD_ANNOTATION(try_acquire_capability(__VA_ARGS__))
#define LAMELLAR_RELEASE(...) LAMELLAR_THREAD_ANNOTATION(release_capability(__VA_ARGS__))
#define LAMELLAR_ASSERT_CAPABILITY(...) LAMELLAR_THREAD_ANNOTATION(assert_capability(__VA_ARGS__))

/// For the code of a lock itself, and for code that picks its lock at run time.
#define LAMELLAR_NO_THREAD_SAFETY_ANALYSIS LAMELLAR_THREAD_ANNOTATION(no_thread_safety_analysis)
