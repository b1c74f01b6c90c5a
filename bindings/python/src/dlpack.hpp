#pragma once

#include <cstdint>

// The DLPack ABI. Distributions ship a header from before its versioned tensor.
namespace sensing_ipc::python::dlpack {

inline constexpr std::int32_t cpu = 1;
inline constexpr std::int32_t cuda = 2;
inline constexpr std::int32_t cuda_pinned = 3;
inline constexpr std::int32_t cuda_managed = 13;

inline constexpr std::uint64_t read_only = 1;
inline constexpr std::uint64_t copied = 2;

struct tensor {
  void* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t rank;
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
  std::int64_t* shape;
  std::int64_t* strides;  ///< In elements; null for C order.
  std::uint64_t byte_offset;
};

struct unversioned {
  static constexpr const char* name = "dltensor";
  static constexpr const char* used_name = "used_dltensor";

  tensor content;
  void* context;
  void (*deleter)(unversioned*);
};

struct versioned {
  static constexpr const char* name = "dltensor_versioned";
  static constexpr const char* used_name = "used_dltensor_versioned";

  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* context;
  void (*deleter)(versioned*);
  std::uint64_t flags;
  tensor content;
};

static_assert(sizeof(tensor) == 48 && sizeof(unversioned) == 64 && sizeof(versioned) == 80);

}  // namespace sensing_ipc::python::dlpack
