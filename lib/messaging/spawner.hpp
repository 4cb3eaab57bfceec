#pragma once

#include <lamellar/detail/executor/task_host.hpp>

namespace lamellar::detail {

class Messenger;

/// The program's tasks, as `wait_all` and the budget see them.
class Spawner final : public TaskHost {
 public:
  explicit Spawner(Messenger& messenger) : messenger_(messenger) {}

  [[nodiscard]] Messenger& messenger() const noexcept { return messenger_; }

  void begin_task(Task& task) override;
  void begin_urgent_task(Task& task) override;
  void end_task() noexcept override;

 private:
  void wait_for_queued_tasks(std::size_t task_size) override;

  Messenger& messenger_;
};

}  // namespace lamellar::detail
