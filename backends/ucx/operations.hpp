#pragma once

#include <ucp/api/ucp.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <span>
#include <utility>

#include <fmt/format.h>

#include <lamellar/detail/support/intrusive_queue.hpp>

#include "backends/network.hpp"
#include "backends/ucx/put_head.hpp"
#include "backends/ucx/remote_keys.hpp"

namespace lamellar::detail::ucx {

class Operations;

/// What must outlive the call that starts a send, a transfer or a flush. It goes in steps, each of
/// which may make several of UCX's requests.
struct Operation {
  /// Adds the callback that ends a request, for the case that it does not end at once.
  [[nodiscard]] ucp_request_param_t ending(ucp_request_param_t parameters = {}) noexcept {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    parameters.user_data = this;
    parameters.cb.send = on_request_end;
    return parameters;
  }
  static void on_request_end(void* request, ucs_status_t status, void* operation) noexcept;

  /// For a further request, while the operation is kept from ending.
  void add_request(ucs_status_ptr_t request) noexcept;

  Operations* owner = nullptr;
  Operation* next = nullptr;
  std::uint32_t index = 0;
  std::uint64_t number = 0;  ///< Unlike the index, it is never used again.
  Pe pe = 0;
  const char* action = nullptr;
  /// The requests and acknowledgements of its current step that have yet to end.
  std::size_t pending = 0;
  void (*next_step)(Operation&) noexcept = nullptr;
  Completion* completion = nullptr;

  // Of a transfer or a put_notify.
  ucp_ep_h endpoint = nullptr;
  std::span<std::byte> local;
  std::uint64_t remote = 0;
  RemoteKeys::Key key;
  PutHead head{};  ///< Of its put, or of the piece that it acknowledges.
  std::array<PutHead, most_pieces> piece_heads{};

  Envelope envelope{};
};

inline ucp_request_param_t with_flags(unsigned flags) noexcept {
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = flags;
  return parameters;
}

/// Those of one UCX worker. A failure is kept until it can be thrown, as callbacks may not.
class Operations {
 public:
  /// It counts one request, for `track` or `end`. `action` is for the text of a failure.
  Operation& begin(Pe pe, const char* action) {
    Operation* operation = spare_.pop_front();
    if (operation == nullptr) {
      operation = &all_.emplace_back();
      operation->owner = this;
      operation->index = static_cast<std::uint32_t>(all_.size() - 1);
    }
    operation->number = ++begun_;
    operation->pending = 1;
    operation->pe = pe;
    operation->action = action;
    ++under_way_;
    return *operation;
  }

  void track(Operation& operation, ucs_status_ptr_t request) {
    if (!UCS_PTR_IS_PTR(request)) end(operation, UCS_PTR_STATUS(request));
    throw_if_failed();
  }

  /// Ends one request of the operation. After the last it takes its next step, or is done.
  void end(Operation& operation, ucs_status_t status) noexcept {
    if (status != UCS_OK) note_failure(operation, status);
    while (operation.pending == 1 && operation.next_step != nullptr && !error_)
      std::exchange(operation.next_step, nullptr)(operation);
    if (--operation.pending != 0) return;
    operation.key.reset();
    Completion* const completion = std::exchange(operation.completion, nullptr);
    if (completion != nullptr && !error_) completion->on_complete();
    --under_way_;
    spare_.push_front(operation);
  }

  void note_failure(const Operation& operation, ucs_status_t status) noexcept {
    error_ = std::make_exception_ptr(Error(fmt::format("ucx cannot {} PE {}: {}", operation.action,
                                                       operation.pe, ucs_status_string(status))));
  }
  [[nodiscard]] bool has_failed() const noexcept { return error_ != nullptr; }
  void throw_if_failed() const {
    if (error_) std::rethrow_exception(error_);
  }

  [[nodiscard]] Operation& at(std::uint32_t index) { return all_.at(index); }
  [[nodiscard]] bool is_idle() const noexcept { return under_way_ == 0; }

  void release_keys() noexcept {
    for (Operation& operation : all_) operation.key.reset();
  }

 private:
  std::deque<Operation> all_;
  IntrusiveQueue<Operation> spare_;
  std::uint64_t begun_ = 0;
  std::size_t under_way_ = 0;
  std::exception_ptr error_;
};

inline void Operation::on_request_end(void* request, ucs_status_t status,
                                      void* operation) noexcept {
  auto& ended = *static_cast<Operation*>(operation);
  ended.owner->end(ended, status);
  ucp_request_free(request);
}

inline void Operation::add_request(ucs_status_ptr_t request) noexcept {
  if (UCS_PTR_IS_PTR(request)) ++pending;
  if (UCS_PTR_IS_ERR(request)) owner->note_failure(*this, UCS_PTR_STATUS(request));
}

}  // namespace lamellar::detail::ucx
