#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamellar/detail/support/function_ref.hpp>

struct archive;
struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's

namespace lamellar::detail {

/// Reads a file or a pipe from its start, and gives its contents whether or not it is compressed.
/// Its errors give only the reason.
class Decompressor {
 public:
  explicit Decompressor(const std::filesystem::path& path);
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor();

  [[nodiscard]] bool is_compressed() const;
  /// Of the file's own bytes.
  [[nodiscard]] std::uint64_t consumed() const;

  /// Gives 0 only at the end.
  std::size_t read(std::span<char> into);

 private:
  ssize_t read_block() noexcept;
  [[noreturn]] void fail() const;

  int fd_ = -1;  // which `gzip_` owns
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> gzip_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  std::vector<char> block_;
  std::uint64_t passed_on_ = 0;  // from zlib to libarchive
  const char* fault_ = nullptr;  // of zlib's
  int fault_code_ = 0;
  bool has_ended_ = false;
};

using TextSink = FunctionRef<void(std::string_view)>;

/// Whether the name ends in .gz, .bz2, .xz or .zst.
bool names_compressed_file(const std::filesystem::path& path);

/// What `produce` gives its sink, as one stream of the kind that the name says. Such streams may be
/// joined end to end.
std::string compress_for(const std::filesystem::path& path, FunctionRef<void(TextSink)> produce);

}  // namespace lamellar::detail
