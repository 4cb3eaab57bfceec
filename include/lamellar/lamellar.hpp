#pragma once

// The whole public API. Each of these headers also stands alone.
#include <lamellar/atomic_array.hpp>
#include <lamellar/config.hpp>
#include <lamellar/context.hpp>
#include <lamellar/darc.hpp>
#include <lamellar/distribution.hpp>
#include <lamellar/error.hpp>
#include <lamellar/future.hpp>
#include <lamellar/kvs.hpp>
#include <lamellar/op.hpp>
#include <lamellar/pe.hpp>
#include <lamellar/schedule.hpp>
#include <lamellar/stats.hpp>
#include <lamellar/sync.hpp>
#include <lamellar/task.hpp>
#include <lamellar/team.hpp>
#include <lamellar/version.hpp>
#include <lamellar/world.hpp>
