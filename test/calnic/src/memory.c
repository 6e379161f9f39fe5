// Protection domains, registered memory, and copying to and from a peer's.
#include "calnic.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

// A remote key differs from its local key, so that mixing them up fails.
enum { REMOTE_KEY = 1 << 30 };

static _Atomic uint64_t locked_bytes;

// The limit is really set, so that the program reads the same figure that registration obeys.
__attribute__((constructor)) static void limit_locked_memory(void)
{
	if (!*setting(-1, 0, "MEMLOCK"))
		return;
	rlim_t bytes = setting_number(-1, 0, "MEMLOCK");
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}))
		die("cannot set MEMLOCK: %m");
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct domain *domain = shared_alloc(sizeof *domain);
	*domain = (struct domain){.ibv.context = context, .root = domain};
	return &domain->ibv;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	struct domain *domain = (struct domain *)pd;
	if (domain->users)
		return violation(EBUSY, "a protection domain is freed while %d objects use it", domain->users);
	if (domain->root != domain)
		domain->root->users--;
	shared_free(domain, sizeof *domain);
	return 0;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context, struct ibv_parent_domain_init_attr *attr)
{
	if (!attr->pd)
		return refuse(EINVAL);
	struct domain *parent = (struct domain *)ibv_alloc_pd(context);
	parent->root = domain_of(attr->pd);
	parent->root->users++;
	return &parent->ibv;
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct ibv_td *td = malloc(sizeof *td);
	td->context = context;
	return td;
}

static int dealloc_td(struct ibv_td *td)
{
	free(td);
	return 0;
}

void add_domain_ops(struct verbs_context *verbs)
{
	verbs->alloc_parent_domain = alloc_parent_domain;
	verbs->alloc_td = alloc_td;
	verbs->dealloc_td = dealloc_td;
}

static struct region *new_region(struct ibv_pd *pd, char *memory, size_t length, uint64_t iova, unsigned access)
{
	if (access & IBV_ACCESS_ON_DEMAND)
		return refuse(EOPNOTSUPP);
	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(access & IBV_ACCESS_LOCAL_WRITE))
		return refuse(violation(EINVAL, "remote write and atomic access need local write access"));
	lock(&fabric->lock);
	struct region *region = fabric->free_regions;
	if (region)
		fabric->free_regions = region->next_free;
	else if (fabric->region_count < MAX_REGIONS)
		region = &fabric->regions[fabric->region_count++];
	unlock(&fabric->lock);
	if (!region)
		return refuse(ENOMEM);
	uint8_t generation = region->generation + 1;
	uint32_t key = (region - fabric->regions) << 8 | generation;
	*region = (struct region){
		.ibv = {.context = pd->context, .pd = pd, .addr = memory, .length = length, .lkey = key, .rkey = key | REMOTE_KEY},
		.domain = domain_of(pd),
		.iova = iova,
		.memory = memory,
		.access = access,
		.generation = generation,
	};
	region->domain->users++;
	return region;
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *memory, size_t length, uint64_t iova, unsigned access)
{
	size_t skew = (uintptr_t)memory % getpagesize();
	if (!length || msync((char *)memory - skew, length + skew, MS_ASYNC))
		return refuse(length ? EFAULT : EINVAL);
	// A GPU's address is mapped, and without peer memory has no page behind it.
	char first;
	if (process_vm_readv(getpid(), &(struct iovec){&first, 1}, 1, &(struct iovec){memory, 1}, 1, 0) < 0 && errno == EFAULT)
		return refuse(EFAULT);
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
	if (*setting(-1, 0, "MEMLOCK"))
		getrlimit(RLIMIT_MEMLOCK, &limit);
	if (locked_bytes + length > limit.rlim_cur)
		return refuse(ENOMEM);
	struct region *region = new_region(pd, memory, length, iova, access);
	if (region)
		locked_bytes += length;
	return (struct ibv_mr *)region;
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *memory, size_t length, uint64_t iova, int access)
{
	return ibv_reg_mr_iova2(pd, memory, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *memory, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, memory, length, (uintptr_t)memory, access);
}

// Any descriptor that can be mapped serves as a dma-buf, a memfd for instance.
static struct ibv_mr *map_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access)
{
	size_t skew = offset % getpagesize();
	if (skew != iova % getpagesize())
		return refuse(violation(EINVAL, "a dma-buf's offset and address must agree within a page"));
	char *mapping = mmap(NULL, length + skew, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset - skew);
	if (mapping == MAP_FAILED)
		return NULL;
	struct region *region = new_region(pd, mapping + skew, length, iova, access);
	if (region)
		region->mapped = true;
	else
		munmap(mapping, length + skew);
	return (struct ibv_mr *)region;
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access)
{
	return device_of(pd->context)->dmabuf ? map_dmabuf(pd, offset, length, iova, fd, access) : refuse(EOPNOTSUPP);
}

// The refusals are those of the kernel's reg_user_mr_dmabuf_by_data_direct.
EXPORT struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access, int mlx5_access)
{
	enum { DATA_DIRECT = 1 };
	if (!mlx5_access)
		return ibv_reg_dmabuf_mr(pd, offset, length, iova, fd, access);
	if (mlx5_access != DATA_DIRECT || iova % getpagesize())
		return refuse(EOPNOTSUPP);
	if (!*setting(device_of(pd->context)->index, 0, "DATA_DIRECT"))
		return refuse(EINVAL);
	if (fcntl(fd, F_GETFL) & O_NONBLOCK)
		return refuse(violation(EINVAL, "Data Direct needs a dma-buf that is mapped over PCIe"));
	return map_dmabuf(pd, offset, length, iova, fd, access);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	struct region *region = (struct region *)mr;
	size_t skew = (uintptr_t)region->memory % getpagesize();
	region->domain->users--;
	region->domain = NULL;
	if (region->mapped)
		munmap(region->memory - skew, mr->length + skew);
	else
		locked_bytes -= mr->length;
	lock(&fabric->lock);
	region->next_free = fabric->free_regions;
	fabric->free_regions = region;
	unlock(&fabric->lock);
	return 0;
}

// translate gives the owner's address of a range, or NULL if the key does not grant that access to it.
char *translate(const struct domain *domain, uint32_t key, bool remote, uint64_t addr, uint64_t length, unsigned access)
{
	const struct region *region = &fabric->regions[key >> 8 & (MAX_REGIONS - 1)];
	if (region->domain != domain || key != (remote ? region->ibv.rkey : region->ibv.lkey) || (region->access & access) != access)
		return NULL;
	uint64_t offset = addr - region->iova;
	return offset <= region->ibv.length && length <= region->ibv.length - offset ? region->memory + offset : NULL;
}

// A dma-buf stands for GPU memory.
bool on_gpu(uint32_t key) { return key && fabric->regions[key >> 8 & (MAX_REGIONS - 1)].mapped; }

static bool copied(ssize_t count, size_t length)
{
	if (count < 0 && (errno == EPERM || errno == ENOSYS))
		die("cannot reach the peer's memory: %m; run both ends as one user, or in one process");
	return count == (ssize_t)length;
}

// The last byte lands last, for peers that poll it. The result is false if the peer has gone.
bool copy_to(const struct process *process, char *there, const void *here, size_t length)
{
	if (!length)
		return true;
	// A word lands whole: it may be a counter that the peer is reading.
	size_t tail = length >= 8 && (uintptr_t)(there + length) % 8 == 0 ? 8 : 1, body = length - tail;
	if (process != self) {
		struct iovec from = {(void *)here, length}, to[] = {{there, body}, {there + body, tail}};
		return copied(process_vm_writev(process->pid, &from, 1, to, 2, 0), length);
	}
	uint64_t word = 0;
	memcpy(&word, (const char *)here + body, tail);
	memmove(there, here, body);
	if (tail == 8)
		__atomic_store_n((uint64_t *)(there + body), word, __ATOMIC_RELEASE);
	else
		__atomic_store_n(there + body, *(char *)&word, __ATOMIC_RELEASE);
	return true;
}

bool copy_from(const struct process *process, void *here, const char *there, size_t length)
{
	if (process == self || !length)
		return copy_to(self, here, there, length);
	struct iovec to = {here, length}, from = {(void *)there, length};
	return copied(process_vm_readv(process->pid, &to, 1, &from, 1, 0), length);
}
