#include <uct/api/uct.h>

#include <span>

#include "backends/ucx/ucx.hpp"

namespace lamellar::detail::ucx {
namespace {

void add_devices(uct_component_h component, const char* domain_name,
                 std::vector<std::string>& found) {
  uct_md_config_t* raw_config = nullptr;
  check(uct_md_config_read(component, nullptr, nullptr, &raw_config), "read its UCX_* settings");
  const Owned<uct_md_config_t*, uct_config_release> config(raw_config);
  uct_md_h raw_domain = nullptr;
  if (uct_md_open(component, domain_name, config.get(), &raw_domain) != UCS_OK) return;
  const Owned<uct_md_h, uct_md_close> domain(raw_domain);
  uct_tl_resource_desc_t* resources = nullptr;
  unsigned count = 0;
  check(uct_md_query_tl_resources(domain.get(), &resources, &count), "list its devices");
  for (const uct_tl_resource_desc_t& resource : std::span(resources, count)) {
    found.push_back(fmt::format("{} on {}", resource.tl_name, resource.dev_name));
  }
  uct_release_tl_resource_list(resources);
}

}  // namespace

std::vector<std::string> list_devices() {
  uct_component_h* raw_components = nullptr;
  unsigned count = 0;
  check(uct_query_components(&raw_components, &count), "list its components");
  const Owned<uct_component_h*, uct_release_component_list> components(raw_components);
  std::vector<std::string> found;
  for (uct_component_h component : std::span(raw_components, count)) {
    uct_component_attr_t attributes{};
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    check(uct_component_query(component, &attributes), "list its devices");
    std::vector<uct_md_resource_desc_t> domains(attributes.md_resource_count);
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attributes.md_resources = domains.data();
    check(uct_component_query(component, &attributes), "list its devices");
    for (const uct_md_resource_desc_t& domain : domains)
      add_devices(component, domain.md_name, found);
  }
  return found;
}

}  // namespace lamellar::detail::ucx
