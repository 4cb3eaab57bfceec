#include <algorithm>

#include <lamellar/detail/messaging/packed.hpp>

namespace lamellar::detail {

void Packed::append(Payload payload) {
  std::vector<Pinnable*> named;
  Writer measure(named);
  payload(measure);
  const std::size_t start = bytes.size();
  bytes.resize(start + measure.size());
  try {
    Writer out{std::span(bytes).subspan(start)};
    payload(out);
    if (out.size() != measure.size()) Writer::throw_unsteady();
  } catch (...) {
    bytes.resize(start);
    throw;
  }
  for (Pinnable* object : named) {
    const auto place = std::ranges::lower_bound(objects, object->id(), {}, id_of);
    if (place == objects.end() || object_of(*place) != object) objects.insert(place, hold(object));
  }
}

void Packed::write_values(Writer& out) const {
  for (const Handle& handle : objects) out.pin(*object_of(handle));
  out.write(bytes.data(), bytes.size());
}

void Packed::open(TeamState& team, FunctionRef<void(Reader&)> read) const {
  std::vector<Pin> pins;
  for (const Handle& handle : objects) pins.push_back({id_of(handle), object_of(handle)});
  Reader in(bytes);
  in.pins = pins;
  in.team = &team;
  read(in);
}

void OwnCodec<Packed>::write(Writer& out, const Packed& packed) {
  encode(out, packed.objects);
  encode(out, packed.bytes);
}

Packed OwnCodec<Packed>::read(Reader& in) {
  Packed packed;
  decode_into(in, packed.objects);
  const auto size = decode<std::uint64_t>(in);
  const std::byte* const first = in.take(size);
  packed.bytes.assign(first, first + size);
  return packed;
}

}  // namespace lamellar::detail
