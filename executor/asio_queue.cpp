#include "executor/asio_queue.hpp"

#include <utility>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

namespace lamellar::detail {
namespace {

namespace asio = boost::asio;

/// A handler only hands its task to the thread that polled. The task then runs on a fiber, and
/// could not suspend inside Asio, which keeps a call stack for each thread.
thread_local Task* taken = nullptr;

}  // namespace

struct AsioQueue::Context {
  asio::io_context io;
  asio::executor_work_guard<asio::io_context::executor_type> keeps_running{io.get_executor()};
};

AsioQueue::AsioQueue() : context_(std::make_unique<Context>()) {}
AsioQueue::~AsioQueue() = default;

void AsioQueue::push(Task& task, std::atomic<std::size_t>& waiting) {
  ++waiting;
  ++size_;
  asio::post(context_->io, [this, &task, &waiting] {
    --waiting;
    --size_;
    taken = &task;
  });
}

Task* AsioQueue::take() noexcept {
  if (!empty()) context_->io.poll_one();
  return std::exchange(taken, nullptr);
}

}  // namespace lamellar::detail
