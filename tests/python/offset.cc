// Handlers as a user of jax.ffi would write them. The first has state, and works in place.

#include <algorithm>
#include <cstring>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

struct Offset {
  static inline ffi::TypeId id = {};
  float value;
};

static ffi::ErrorOr<std::unique_ptr<Offset>> Make(float offset) { return std::make_unique<Offset>(Offset{offset}); }

static ffi::Error Add(Offset* offset, ffi::AnyBuffer, ffi::ResultBuffer<ffi::F32> y) {
  if (offset->value < 0) return ffi::Error(ffi::ErrorCode::kOutOfRange, "negative offset");
  for (size_t i = 0; i < y->element_count(); ++i) y->typed_data()[i] += offset->value;
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(make, Make, ffi::Ffi::BindInstantiate().Attr<float>("offset"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    add, Add, ffi::Ffi::Bind().Ctx<ffi::State<Offset>>().Arg<ffi::AnyBuffer>().Ret<ffi::Buffer<ffi::F32>>());

extern "C" void* offset_id() { return &Offset::id; }

extern "C" const void* offset_info() {
  static const auto info = ffi::MakeTypeInfo<Offset>();
  return &info;
}

// Copies as many bytes as the smaller array has, so a test sees or sets the memory of the other.
static ffi::Error CopyBytes(ffi::AnyBuffer x, ffi::Result<ffi::AnyBuffer> y) {
  std::memmove(y->untyped_data(), x.untyped_data(), std::min(x.element_count(), y->element_count()));
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(copy_bytes, CopyBytes, ffi::Ffi::Bind().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>());

static ffi::Error Ordinal(int32_t ordinal, ffi::AnyBuffer, ffi::ResultBuffer<ffi::S32> y) {
  std::fill_n(y->typed_data(), y->element_count(), ordinal);
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    ordinal, Ordinal, ffi::Ffi::Bind().Ctx<ffi::DeviceOrdinal>().Arg<ffi::AnyBuffer>().Ret<ffi::Buffer<ffi::S32>>());

#if XLA_FFI_API_MINOR >= 6
// The C++ interface has no binding for this call, so the handler keeps its frame.
static thread_local XLA_FFI_CallFrame* frame;

static ffi::Error Place(ffi::AnyBuffer, ffi::ResultBuffer<ffi::S32> y) {
  XLA_FFI_LogicalDeviceInfo_Get_Args args{XLA_FFI_LogicalDeviceInfo_Get_Args_STRUCT_SIZE, nullptr, frame->ctx};
  if (frame->api->XLA_FFI_LogicalDeviceInfo_Get(&args)) return ffi::Error::Internal("the host gave no place");
  int32_t place[] = {args.replica_id, args.partition_id, args.replica_count, args.partition_count};
  std::copy_n(place, 4, y->typed_data());
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(bound_place, Place, ffi::Ffi::Bind().Arg<ffi::AnyBuffer>().Ret<ffi::Buffer<ffi::S32>>());

extern "C" XLA_FFI_Error* place(XLA_FFI_CallFrame* call) { return bound_place(frame = call); }
#endif
