// Virtual memory management. An allocation is a memfd: its bytes, and then a label.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <iterator>
#include <utility>

#include "entry_points.hpp"

namespace stand_in {
namespace {

constexpr std::size_t granule = std::size_t{2} << 20;
constexpr int reserved_flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct label {
  std::uint64_t magic = 0x6e692d646e617473;  // "stand-in"
  std::int64_t gpu_index = 0;
};

gpu& gpu_in(const CUmemLocation& location) {
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  return gpu_at(location.id);
}

CUmemGenericAllocationHandle add_handle(std::shared_ptr<allocation> memory) {
  state().allocations[state().next_handle] = std::move(memory);
  return state().next_handle++;
}

void granularity(std::size_t* out, const CUmemAllocationProp* wanted,
                 CUmemAllocationGranularity_flags /*option*/) {
  gpu_in(wanted->location);
  *out = granule;
}

void mem_create(CUmemGenericAllocationHandle* out, std::size_t bytes,
                const CUmemAllocationProp* wanted, unsigned long long flags) {
  require(bytes > 0 && bytes % granule == 0 && flags == 0);
  require(wanted->type == CU_MEM_ALLOCATION_TYPE_PINNED);
  auto memory = std::make_shared<allocation>(gpu_in(wanted->location), bytes);
  memory->charge();
  memory->exportable = wanted->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  memory->file = ::memfd_create("stand-in GPU memory", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  require(memory->file >= 0, CUDA_ERROR_OPERATING_SYSTEM);

  const std::string start(dirty_bytes, dirt);
  const label end{.gpu_index = memory->owner->index};
  require(::pwrite(memory->file, start.data(), start.size(), 0) > 0 &&
              ::pwrite(memory->file, &end, sizeof end, static_cast<off_t>(bytes)) > 0 &&
              ::fcntl(memory->file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0,
          CUDA_ERROR_OUT_OF_MEMORY);
  *out = add_handle(std::move(memory));
}

void mem_release(CUmemGenericAllocationHandle handle) {
  require(state().allocations.erase(handle) == 1);
}

void mem_export(void* out, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                unsigned long long flags) {
  const auto& memory = look_up(state().allocations, handle);
  require(memory->exportable && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
  const int file = ::dup(memory->file);  // CUDA does not promise close-on-exec.
  require(file >= 0, CUDA_ERROR_OPERATING_SYSTEM);
  *static_cast<int*>(out) = file;
}

void mem_import(CUmemGenericAllocationHandle* out, void* shared, CUmemAllocationHandleType type) {
  const auto file = static_cast<int>(as_number(shared));
  struct stat status{};
  require(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && ::fstat(file, &status) == 0);
  require(status.st_size % granule == sizeof(label));
  const std::size_t bytes = status.st_size - sizeof(label);
  label end{};
  require(::pread(file, &end, sizeof end, static_cast<off_t>(bytes)) == sizeof end &&
          end.magic == label{}.magic);

  const auto owner = std::ranges::find(state().visible, end.gpu_index, &gpu::index);
  require(owner != state().visible.end(), CUDA_ERROR_INVALID_DEVICE);
  auto memory = std::make_shared<allocation>(**owner, bytes);
  memory->file = ::fcntl(file, F_DUPFD_CLOEXEC, 0);
  require(memory->file >= 0, CUDA_ERROR_OPERATING_SYSTEM);
  *out = add_handle(std::move(memory));
}

void address_reserve(CUdeviceptr* out, std::size_t bytes, std::size_t alignment,
                     CUdeviceptr /*hint*/, unsigned long long flags) {
  require(bytes > 0 && bytes % granule == 0 && flags == 0);
  const std::size_t step = std::max(alignment, granule);
  require(bytes + step > bytes, CUDA_ERROR_OUT_OF_MEMORY);
  void* wide = ::mmap(nullptr, bytes + step, PROT_NONE, reserved_flags, -1, 0);
  require(wide != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  const std::size_t before = step - (as_number(wide) % step);
  *out = as_number(wide) + before;
  ::munmap(wide, before);
  if (before < step) ::munmap(as_pointer<void*>(*out + bytes), step - before);
  state().reservations[*out] = bytes;
}

void address_free(CUdeviceptr address, std::size_t bytes) {
  require(look_up(state().reservations, address) == bytes && !overlaps_a_region(address, bytes));
  ::munmap(as_pointer<void*>(address), bytes);
  state().reservations.erase(address);
}

void mem_map(CUdeviceptr address, std::size_t bytes, std::size_t offset,
             CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const auto& memory = look_up(state().allocations, handle);
  require(offset == 0 && bytes == memory->size, CUDA_ERROR_NOT_SUPPORTED);
  const auto next = state().reservations.upper_bound(address);
  require(flags == 0 && address % granule == 0 && next != state().reservations.begin());
  const auto [start, reserved] = *std::prev(next);
  require(address + bytes <= start + reserved && !overlaps_a_region(address, bytes));
  require(::mmap(as_pointer<void*>(address), bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, memory->file,
                 0) != MAP_FAILED,
          CUDA_ERROR_OUT_OF_MEMORY);
  state().regions[address] = {region::kind::mapping, bytes, PROT_NONE, memory};
}

region& whole_mapping(CUdeviceptr address, std::size_t bytes) {
  region& found = look_up(state().regions, address);
  require(found.type == region::kind::mapping && found.size == bytes);
  return found;
}

void mem_unmap(CUdeviceptr address, std::size_t bytes) {
  whole_mapping(address, bytes);
  require(::mmap(as_pointer<void*>(address), bytes, PROT_NONE, reserved_flags | MAP_FIXED, -1, 0) !=
              MAP_FAILED,
          CUDA_ERROR_OUT_OF_MEMORY);
  state().regions.erase(address);
}

void mem_set_access(CUdeviceptr address, std::size_t bytes, const CUmemAccessDesc* grant,
                    std::size_t count) {
  region& mapping = whole_mapping(address, bytes);
  require(count == 1);
  require(&gpu_in(grant->location) == mapping.backing->owner, CUDA_ERROR_INVALID_DEVICE);
  static_assert(CU_MEM_ACCESS_FLAGS_PROT_READ == PROT_READ &&
                CU_MEM_ACCESS_FLAGS_PROT_READWRITE == (PROT_READ | PROT_WRITE));
  require(::mprotect(as_pointer<void*>(address), bytes, grant->flags) == 0);
  mapping.protection = grant->flags;
}

}  // namespace

std::vector<entry_point> vmm_entry_points() {
  return {
      offer<"cuMemGetAllocationGranularity", needs::init, granularity>(10020),
      offer<"cuMemCreate", needs::health, mem_create>(10020),
      offer<"cuMemRelease", needs::health, mem_release>(10020),
      offer<"cuMemExportToShareableHandle", needs::health, mem_export>(10020),
      offer<"cuMemImportFromShareableHandle", needs::health, mem_import>(10020),
      offer<"cuMemAddressReserve", needs::health, address_reserve>(10020),
      offer<"cuMemAddressFree", needs::health, address_free>(10020),
      offer<"cuMemMap", needs::health, mem_map>(10020),
      offer<"cuMemUnmap", needs::health, mem_unmap>(10020),
      offer<"cuMemSetAccess", needs::health, mem_set_access>(10020),
  };
}

}  // namespace stand_in
