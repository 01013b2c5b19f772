//go:build cgo && linux

#include "process.h"

#include <link.h>
#include <unistd.h>

int32_t gocclHasRuntime;

struct search {
  uintptr_t code, offset;
  const char *path;
};

static int look_in(struct dl_phdr_info *file, size_t size, void *data) {
  struct search *search = data;
  uintptr_t offset = search->code - file->dlpi_addr;
  for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++) {
    if (part->p_type == PT_LOAD && offset - part->p_vaddr < part->p_memsz) {
      search->offset = offset;
      search->path = file->dlpi_name;
      return 1;
    }
  }
  return 0;
}

__attribute__((visibility("hidden"))) const char *goccl_locate(uintptr_t code, uintptr_t *offset) {
  struct search search = {.code = code};
  dl_iterate_phdr(look_in, &search);
  *offset = search.offset;
  return search.path;
}

__attribute__((visibility("hidden"))) const char *goccl_variable(size_t i) { return environ ? environ[i] : NULL; }
