// libarchive recognises and undoes every compression. But it never compares a gzip member's
// checksum, and would give a corrupt file's text as good. So its input comes through zlib's
// `gzread`, which does compare it, and passes all other bytes on as they are.
#include "lib/io/compression.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <map>
#include <new>
#include <system_error>

#include <fmt/format.h>

#include <lamellar/error.hpp>

namespace lamellar::detail {
namespace {

constexpr const char* other_bytes_follow = "other bytes follow its last part";

[[noreturn]] void throw_corrupt(const char* reason) {
  throw Error(fmt::format("the compressed data is cut short or corrupt{}{}",
                          reason != nullptr ? ": " : "", reason != nullptr ? reason : ""));
}

const std::map<std::filesystem::path, int>& filters_by_suffix() {
  static const std::map<std::filesystem::path, int> filters{{".gz", ARCHIVE_FILTER_GZIP},
                                                            {".bz2", ARCHIVE_FILTER_BZIP2},
                                                            {".xz", ARCHIVE_FILTER_XZ},
                                                            {".zst", ARCHIVE_FILTER_ZSTD}};
  return filters;
}

}  // namespace

Decompressor::Decompressor(const std::filesystem::path& path)
    : gzip_(nullptr, gzclose),
      archive_(archive_read_new(), archive_read_free),
      block_(std::size_t{64} << 10) {
  if (!archive_) throw std::bad_alloc();
  fd_ = static_cast<int>(TEMP_FAILURE_RETRY(open(path.c_str(), O_RDONLY | O_CLOEXEC)));
  if (fd_ < 0) throw Error(std::generic_category().message(errno));
  gzip_.reset(gzdopen(fd_, "r"));
  if (!gzip_) {
    close(fd_);
    throw std::bad_alloc();
  }
  archive* const reader = archive_.get();
  for (const auto& [suffix, filter] : filters_by_suffix())
    archive_read_support_filter_by_code(reader, filter);
  archive_read_support_format_raw(reader);
  archive_read_support_format_empty(reader);
  const auto next_block = [](archive* /*reader*/, void* self, const void** block) -> la_ssize_t {
    *block = static_cast<Decompressor*>(self)->block_.data();
    return static_cast<Decompressor*>(self)->read_block();
  };
  if (archive_read_open(reader, this, nullptr, next_block, nullptr) != ARCHIVE_OK) fail();
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(reader, &entry);
  if (fault_ != nullptr || (status != ARCHIVE_OK && status != ARCHIVE_EOF)) fail();
  has_ended_ = status == ARCHIVE_EOF;
}

Decompressor::~Decompressor() = default;

bool Decompressor::is_compressed() const {
  return gzdirect(gzip_.get()) == 0 || archive_filter_count(archive_.get()) > 1;
}

std::uint64_t Decompressor::consumed() const {
  const auto offset = gzoffset(gzip_.get());
  return offset >= 0 ? static_cast<std::uint64_t>(offset) : passed_on_;  // a pipe has none
}

ssize_t Decompressor::read_block() noexcept {
  const int count = gzread(gzip_.get(), block_.data(), static_cast<unsigned>(block_.size()));
  if (count > 0) {
    passed_on_ += static_cast<std::uint64_t>(count);
    return count;
  }
  const int code = errno;
  int status = Z_OK;
  gzerror(gzip_.get(), &status);
  // zlib takes a member whose first bytes are damaged for the end.
  if (status == Z_OK && (gzdirect(gzip_.get()) != 0 || ::read(fd_, block_.data(), 1) <= 0))
    return 0;
  fault_code_ = status == Z_ERRNO ? code : 0;
  fault_ = status == Z_OK          ? other_bytes_follow
           : status == Z_BUF_ERROR ? "it ends too soon"
                                   : "a checksum or a code is wrong";
  return -1;
}

void Decompressor::fail() const {
  if (fault_code_ != 0) throw Error(std::generic_category().message(fault_code_));
  throw_corrupt(fault_ != nullptr ? fault_ : archive_error_string(archive_.get()));
}

std::size_t Decompressor::read(std::span<char> into) {
  if (!has_ended_) {
    const la_ssize_t count = archive_read_data(archive_.get(), into.data(), into.size());
    if (count < 0) fail();
    if (count > 0) return static_cast<std::size_t>(count);
    has_ended_ = true;
  }
  if (fault_ != nullptr) fail();
  if (static_cast<std::uint64_t>(archive_filter_bytes(archive_.get(), -1)) != passed_on_)
    throw_corrupt(other_bytes_follow);
  return 0;
}

bool names_compressed_file(const std::filesystem::path& path) {
  return filters_by_suffix().contains(path.extension());
}

std::string compress_for(const std::filesystem::path& path, FunctionRef<void(TextSink)> produce) {
  std::string compressed;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  if (!writer || !entry) throw std::bad_alloc();
  const auto check = [&writer](la_ssize_t status) {
    if (status >= 0) return;
    const char* const reason = archive_error_string(writer.get());
    throw Error(reason != nullptr ? reason : "there is no memory to compress it");
  };
  const auto append = [](archive* /*writer*/, void* to, const void* bytes,
                         std::size_t size) noexcept -> la_ssize_t {
    try {
      static_cast<std::string*>(to)->append(static_cast<const char*>(bytes), size);
    } catch (const std::bad_alloc&) {
      return -1;
    }
    return static_cast<la_ssize_t>(size);
  };
  check(archive_write_add_filter(writer.get(), filters_by_suffix().at(path.extension())));
  check(archive_write_set_format_raw(writer.get()));
  check(archive_write_set_bytes_per_block(writer.get(), 0));  // no padding
  check(archive_write_open(writer.get(), &compressed, nullptr, append, nullptr));
  archive_entry_set_filetype(entry.get(), AE_IFREG);
  check(archive_write_header(writer.get(), entry.get()));
  produce([&](std::string_view text) {
    // It counts the bytes of a call in an int.
    for (constexpr std::size_t most = 1 << 20; !text.empty();) {
      const std::string_view some = text.substr(0, most);
      check(archive_write_data(writer.get(), some.data(), some.size()));
      text.remove_prefix(some.size());
    }
  });
  check(archive_write_close(writer.get()));
  return compressed;
}

}  // namespace lamellar::detail
