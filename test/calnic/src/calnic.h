// calnic stands in for libibverbs. See ../README.md for what it models.
//
// Ports, queues and regions live in one shared segment that every process maps at the same
// address, so they can point at each other. The thread that posts a request carries it out at
// once, on both ends, and stamps each completion with the time at which it may be polled.
//
// Lock order: a QP's send lock, then one QP's inbound lock, then a receive queue, then a CQ.
#pragma once

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#define EXPORT __attribute__((visibility("default")))
#define OWN_LINE _Alignas(64)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

// Picoseconds since the fabric was made: a byte takes ten of them at 800 Gb/s.
typedef uint64_t picos;
#define MICROSECOND 1000000ull
#define MILLISECOND (1000 * MICROSECOND)
#define NEVER UINT64_MAX

enum { MAX_DEVICES = 16, MAX_PORTS = 4, MAX_GIDS = 32, MAX_PKEYS = 8, MAX_EVENTS = 64 };
enum { QP_INDEX_BITS = 18, MAX_QPS = 1 << QP_INDEX_BITS, MAX_REGIONS = 1 << 18, MAX_TRANSLATIONS = 1024 };
enum { MULTICAST_QPN = 0xffffff, GRH_BYTES = 40, OPCODES = IBV_WR_ATOMIC_FETCH_AND_ADD + 1 };

enum link { INFINIBAND, ROCE, IWARP, EFA };
enum damage { INTACT, CORRUPT, STALE, VANISH };

struct lock {
	atomic_bool held;
};

// One record of the stats file. stats.go reads the same layout.
struct stats {
	uint64_t posts[OPCODES], receives, requests, doorbells, bytes, signalled, inlined, extended;
	uint64_t rnr, lost, violations, connected[4], service_levels, traffic_classes, ece_options;
};

struct async_event {
	struct device *device;
	struct ibv_context *context; // NULL for every context of the device
	struct ibv_async_event event;
};

struct process {
	pid_t pid;
	_Atomic uint32_t wakeups; // the futex that its service thread sleeps on
	struct lock lock;
	unsigned pending;
	struct async_event events[MAX_EVENTS];
};

// When a port's lanes are next free. Processes that pose as the same host share it.
struct wire {
	struct wire *next;
	uint16_t lid;
	OWN_LINE _Atomic picos out;
	OWN_LINE _Atomic picos in;
	OWN_LINE _Atomic picos slow_path;
	OWN_LINE _Atomic picos path;
	OWN_LINE _Atomic picos gpu_out, gpu_in;
	OWN_LINE _Atomic picos translating;
	_Atomic uint64_t translations[MAX_TRANSLATIONS];
};

struct gid {
	union ibv_gid address;
	enum ibv_gid_type type;
};

struct port {
	struct process *process;
	struct device *device;
	struct wire *wire;
	enum link link;
	enum ibv_mtu mtu;
	uint8_t number, default_tos;
	uint16_t lid, sm_lid, slow_udp_port;
	char subnet[32]; // only ports with the same name reach each other
	bool grh_required, drops_out, drops_in, overhead, gpu_unreachable;
	atomic_bool down;
	uint32_t max_packet, netdev;
	double speed; // Gb/s, as reported
	double picos_per_byte, qp_picos_per_byte, slow_picos_per_byte, path_picos_per_byte, gpu_picos_per_byte;
	unsigned translations;
	picos miss;
	picos round_trip, receive_gap, ramp;
	uint64_t down_at;
	uint16_t pkeys[MAX_PKEYS];
	struct gid gids[MAX_GIDS];
	OWN_LINE _Atomic uint64_t passed;
};

struct faults {
	uint64_t stall_at, error_at, damage_at, damage_offset, loss_every;
	int qp;
	picos stall;
	enum ibv_wc_status error;
	enum damage damage;
	atomic_bool damaged;
	atomic_int connected;
	_Atomic uint64_t messages;
};

// A device is private to its process.
struct device {
	struct ibv_device ibv;
	char provider_area[256]; // vendors' libraries look here to see whether a device is theirs
	int index;
	struct ibv_device_attr attr;
	unsigned qp_types, opcodes; // bit sets, by qp_kind and ibv_wr_opcode
	uint32_t max_inline, max_inline_write, max_message, max_batch, ece;
	uint64_t max_payload;
	bool minimal, extended_post, thread_domains, in_order, dmabuf, retries_forever;
	bool hides_max_message, own_udp_ports, efa_levels;
	picos doorbell;
	uint64_t clock_khz, clock_mask;
	atomic_int qps;
	struct port *ports[MAX_PORTS + 1];
	struct faults faults;
};

struct context {
	struct context *next;
	int async_writer;
	struct verbs_context verbs;
};

struct domain {
	struct ibv_pd ibv;
	struct domain *root; // itself, except in a parent domain
	atomic_int users;
};

struct region {
	struct ibv_mr ibv;
	struct domain *domain;
	uint64_t iova;
	char *memory; // where iova lies in the owner's address space
	unsigned access;
	bool mapped;
	uint8_t generation;
	struct region *next_free;
};

struct completion {
	picos due;
	uint64_t order;
	struct qp *qp;
	bool received;
	uint32_t frees; // queue slots that polling it gives back
	struct ibv_wc wc;
};

struct cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	struct process *process;
	struct cq *next_notifying;
	struct ibv_wc current; // of ibv_start_poll
	picos polled_due;      // of the last completion that was polled
	atomic_int users;
	uint32_t events;
	struct express_cq *express;
	OWN_LINE struct lock lock;
	bool armed, overrun;
	uint32_t count;
	uint64_t pushed;
	struct completion *heap;
	_Atomic picos next_due, notify_at;
};

struct receive {
	uint64_t id;
	struct ibv_sge sge;
};

struct receive_queue {
	struct lock lock;
	uint32_t depth, mask, posted, taken;
	_Atomic uint32_t freed;
	struct receive *ring;
};

struct srq {
	struct ibv_srq ibv;
	atomic_int users;
	struct stats *stats;
	struct receive_queue queue;
};

// Where a request goes.
struct route {
	struct ibv_ah_attr address;
	uint32_t qpn, qkey;
};

struct address_handle {
	struct ibv_ah ibv;
	struct ibv_ah_attr attr;
};

struct request {
	uint64_t id, remote_addr, operand, swap;
	struct ibv_sge sge;
	enum ibv_wr_opcode opcode;
	uint32_t flags, rkey, immediate;
	struct route route;
	bool routed;
	// What the fault settings chose for it.
	enum ibv_wc_status error;
	enum damage damage;
	picos stall;
};

// A run of like messages, in the minimal mode.
struct burst {
	struct qp *to;
	uint32_t count, length, immediate;
	enum ibv_wr_opcode opcode;
};

// As in libmlx5, options that were set take effect at the next change of state, and read 0 until then.
struct qp_ece {
	uint32_t shown, wanted, agreed;
};

enum qp_kind { RC, UC, UD, SRD };
enum wait { NOT_WAITING, WAITING_FOR_PATH, WAITING_FOR_ACK, WAITING_FOR_RECEIVE };

struct qp {
	// These outlive the QP, since a peer may still hold its address.
	OWN_LINE struct lock inbound;
	uint8_t generation;
	struct qp *next_free;
	// Guarded by inbound.
	picos last_arrival;
	atomic_bool written_to;

	// Fixed once connected.
	OWN_LINE _Atomic uint32_t number; // 0 once destroyed
	_Atomic enum ibv_qp_state state;
	enum qp_kind kind;
	bool signal_all, extended, faulty, inline_writes;
	uint8_t efa_level;
	struct qp_ece ece;
	unsigned opcodes, declared; // what it can post at all, and through ibv_wr_*
	struct device *device;
	struct domain *domain;
	struct port *port;
	struct cq *send_cq, *receive_cq;
	struct receive_queue *receives;
	struct express_cq *arrivals;
	struct ibv_qp_attr attr;

	OWN_LINE struct ibv_qp_ex ex;
	struct stats *stats;
	struct receive_queue own_receives;

	// Guarded by send_lock.
	struct lock send_lock;
	bool listed;
	// For the minimal mode.
	bool writes_land;
	struct ibv_sge write_target;
	struct burst burst, building;
	// For the strict mode.
	uint32_t mask, posted, staged, executed, reported;
	_Atomic uint32_t freed;
	int batch_error;
	struct request *ring;
	char *inline_data;
	enum wait wait;
	picos batch_time, give_up_at, paced_until, first_sent, last_sent, last_done, *read_done;
	uint64_t reads, messages;
	uint64_t last_head; // the first bytes of the last buffer that was longer than PAYLOAD
	struct qp *_Atomic next_waiting;
};

struct membership {
	union ibv_gid group;
	struct qp *qp;
};

struct fabric {
	uint64_t cookie, epoch;
	struct lock lock, atomics;
	size_t used;
	void *free_blocks[40];
	struct wire *wires;
	struct cm_id *listeners;
	uint16_t cm_ports;
	uint32_t qp_count, region_count, member_count;
	struct qp *free_qps;
	struct region *free_regions;
	struct membership members[4096];
	struct qp qps[MAX_QPS];
	struct region regions[MAX_REGIONS];
};

// When a request reaches its peer, and when its sender may know.
struct timing {
	picos arrival, done;
};

extern struct fabric *fabric;
extern struct process *self;

static inline struct device *device_of(struct ibv_context *context) { return (struct device *)context->device; }
static inline struct qp *qp_of(void *ibv) { return (struct qp *)((char *)ibv - offsetof(struct qp, ex)); }
static inline struct qp *qp_slot(uint32_t number) { return &fabric->qps[number & (MAX_QPS - 1)]; }
static inline struct domain *domain_of(struct ibv_pd *pd) { return ((struct domain *)pd)->root; }
static inline uint32_t mtu_bytes(enum ibv_mtu mtu) { return 128u << mtu; }
static inline bool is_datagram(const struct qp *qp) { return qp->kind == UD || qp->kind == SRD; }
static inline bool is_reliable(const struct qp *qp) { return qp->kind == RC || qp->kind == SRD; }
static inline bool is_send(enum ibv_wr_opcode op) { return op == IBV_WR_SEND || op == IBV_WR_SEND_WITH_IMM; }
static inline bool is_fetch(enum ibv_wr_opcode op) { return op >= IBV_WR_RDMA_READ; }
static inline bool is_atomic(enum ibv_wr_opcode op) { return op > IBV_WR_RDMA_READ; }
static inline bool has_immediate(enum ibv_wr_opcode op) { return op == IBV_WR_SEND_WITH_IMM || op == IBV_WR_RDMA_WRITE_WITH_IMM; }
static inline bool takes_receive(enum ibv_wr_opcode op) { return op != IBV_WR_RDMA_WRITE && !is_fetch(op); }
static inline uint32_t ring_size(uint32_t depth) { return depth < 2 ? 1 : 2u << (31 - __builtin_clz(depth - 1)); }

static inline enum ibv_wc_opcode completion_opcode(enum ibv_wr_opcode op)
{
	static const uint8_t opcodes[8] = {IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_SEND, IBV_WC_SEND,
					   IBV_WC_RDMA_READ, IBV_WC_COMP_SWAP, IBV_WC_FETCH_ADD};
	return opcodes[op & 7];
}

static inline void *refuse(int error)
{
	errno = error;
	return NULL;
}

// settings.c. Port 0 asks for the device's value, and device -1 for the process's.
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check_settings(void);
const char *setting(int device, int port, const char *name);
double setting_number(int device, int port, const char *name);
int setting_choice(int device, int port, const char *name, const char *choices);
unsigned setting_set(int device, const char *name, const char *choices);

// poses.c
const char *pose_setting(const char *pose, const char *name);

// fabric.c
void join_fabric(void);
void *shared_alloc(size_t bytes);
void shared_free(void *block, size_t bytes);
picos now(void);
void spin_until(picos time);
bool back_off(unsigned *tries);
void lock(struct lock *lock);
static inline bool try_lock(struct lock *lock) { return !atomic_exchange_explicit(&lock->held, true, memory_order_acquire); }
static inline void unlock(struct lock *lock) { atomic_store_explicit(&lock->held, false, memory_order_release); }

// stats.c
struct stats *new_stats(void);
int violation(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

// device.c
struct device *nth_device(int index);

// port.c
struct port *new_port(struct device *device, int number);
struct port *find_port(struct device *device, unsigned number);
int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr, size_t size);
uint32_t max_send(const struct port *port);
bool gid_is_empty(const union ibv_gid *gid);
bool gid_is_ipv4(const union ibv_gid *gid);

// address.c
int check_address(struct device *device, const struct ibv_ah_attr *address);
bool addresses(const struct port *from, const struct ibv_ah_attr *address, const struct port *to);
bool same_partition(const struct qp *a, const struct qp *b);
bool in_any_group(const struct qp *qp);

// memory.c
void add_domain_ops(struct verbs_context *verbs);
char *translate(const struct domain *domain, uint32_t key, bool remote, uint64_t addr, uint64_t length, unsigned access);
bool on_gpu(uint32_t key);
bool copy_to(const struct process *process, char *there, const void *here, size_t length);
bool copy_from(const struct process *process, void *here, const char *there, size_t length);

// cq.c
void add_cq_ops(struct verbs_context *verbs);
void complete(struct cq *cq, struct completion completion);

// events.c
void watch_context(struct context *context);
void forget_context(struct context *context);
void watch_cq(struct cq *cq);
void forget_cq(struct cq *cq);
void notify(struct cq *cq);
void schedule_retries(void);
void wake(struct process *process);
void raise_event(struct process *process, struct async_event event);

// qp.c, state.c
uint32_t flow_label(const struct qp *qp, const struct ibv_ah_attr *address);
struct ibv_qp *create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *init, enum qp_kind kind);
struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init);
struct ibv_qp_init_attr_ex extend_init(struct ibv_pd *pd, const struct ibv_qp_init_attr *init);
int move_qp(struct qp *qp, const struct ibv_qp_attr *attr, int mask);
void break_qp(struct qp *qp);

// receive.c
void open_receive_queue(struct receive_queue *queue, uint32_t depth);
void close_receive_queue(struct receive_queue *queue);
bool take_receive(struct receive_queue *queue, struct receive *receive);
void flush_receives(struct qp *qp);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

// Both modes name their ibv_wr_* functions after the fields.
#define SET_WR_FUNCTIONS(ex) ( \
	ex->wr_start = wr_start, ex->wr_complete = wr_complete, \
	ex->wr_abort = wr_abort, ex->wr_send = wr_send, \
	ex->wr_send_imm = wr_send_imm, ex->wr_rdma_write = wr_rdma_write, \
	ex->wr_rdma_write_imm = wr_rdma_write_imm, ex->wr_rdma_read = wr_rdma_read, \
	ex->wr_atomic_cmp_swp = wr_atomic_cmp_swp, ex->wr_atomic_fetch_add = wr_atomic_fetch_add, \
	ex->wr_set_sge = wr_set_sge, ex->wr_set_sge_list = wr_set_sge_list, \
	ex->wr_set_inline_data = wr_set_inline_data, ex->wr_set_inline_data_list = wr_set_inline_data_list, \
	ex->wr_set_ud_addr = wr_set_ud_addr)

// post.c
int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
void add_extended_post(struct ibv_qp_ex *ex);

// requester.c
void run_and_unlock(struct qp *qp, picos time);
bool retry_waiting(void);
void stop_waiting(struct qp *qp);

// responder.c. The outcome is an ibv_wc_status or one of these.
enum { UNANSWERED = -1, UNACKNOWLEDGED = -2, NO_RECEIVE = -3 };
int respond(struct qp *from, struct qp *to, const struct request *request, char *data, picos time, struct timing *timing);

// link.c
bool carries(const struct port *from, const struct port *to, uint32_t packet);
struct timing book(struct qp *qp, const struct port *peer, const struct request *request, picos time);
picos reserve(_Atomic picos *calendar, picos time, picos length);
void book_translations(const struct qp *qp, const struct port *peer, const struct request *request, struct ibv_sge there, picos time, struct timing *timing);
void book_gpus(const struct qp *qp, const struct port *peer, const struct request *request, uint32_t peer_key, picos time, struct timing *timing);

// faults.c
void read_faults(struct device *device);
void choose_faults(struct qp *qp, struct request *request);
void count_passage(struct port *port);

// express.c: the minimal mode.
void add_express_ops(struct verbs_context *verbs);
void add_express_post(struct ibv_qp_ex *ex);
struct express_cq *new_express_cq(uint32_t depth);
void free_express_cq(struct express_cq *cq);
bool express_has_work(const struct express_cq *cq);
