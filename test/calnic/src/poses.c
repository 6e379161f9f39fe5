// What each vendor's NIC reports. IDs, QP types, inline sizes and posting interfaces follow
// rdma-core's providers; queue limits are plausible rather than measured.
#include "calnic.h"

#define MLX5 "VENDOR=0x02c9", "QP_TYPES=rc,uc,ud", "MAX_INLINE=828", "MAX_GROUPS=4096", "WR_API=1", \
	     "THREAD_DOMAINS=1", "IN_ORDER=1", "DMABUF=1", "CLOCK_KHZ=156250"
#define IWARP_ONLY "LINK=iwarp", "NETDEV=lo", "QP_TYPES=rc", "OPS=write,send,read"
#define NO_ATOMICS "OPS=write,write-imm,send,send-imm,read"

// calnic.go finds the names by the shape of these lines.
static const struct {
	const char *name, *settings[16];
} poses[] = {
	{"connectx3", {"VENDOR=0x02c9", "PART=0x1003", "FIRMWARE=2.42.5000", "LINK=ib", "SPEED=56", "QP_TYPES=rc,uc,ud",
		       "MAX_INLINE=912", "MAX_DEPTH=16351", "MAX_GROUPS=4096", "OWN_UDP_PORTS=1"}},
	{"connectx5", {MLX5, "PART=0x1017", "FIRMWARE=16.35.2000"}},
	{"connectx6", {MLX5, "PART=0x101b", "FIRMWARE=20.39.1002", "SPEED=200"}},
	{"connectx7", {MLX5, "PART=0x1021", "FIRMWARE=28.39.1002", "SPEED=400", "LINK=ib"}},
	{"connectx8", {MLX5, "PART=0x1023", "FIRMWARE=40.44.1036", "SPEED=800", "LINK=ib"}},
	{"bluefield3", {MLX5, "PART=0xa2dc", "FIRMWARE=32.39.1002", "SPEED=400"}},
	{"e810", {"VENDOR=0x8086", "PART=0x1592", "MAX_INLINE=101", "MAX_DEPTH=4063", "MAX_READS=127", "MAX_SRQ=0",
		  "MAX_GROUPS=4096", "MTU=1024", NO_ATOMICS}},
	{"x722", {"VENDOR=0x8086", "PART=0x37d0", "MAX_INLINE=48", "MAX_DEPTH=2047", "MAX_READS=63", "MAX_SRQ=0",
		  "SPEED=10", "MTU=1024", IWARP_ONLY}},
	{"broadcom", {"VENDOR=0x14e4", "PART=0x1750", "MAX_INLINE=96", "MAX_READS=126", "SPEED=200", "DMABUF=1",
		      "MAX_BATCH=1", "OWN_UDP_PORTS=1"}},
	{"chelsio", {"VENDOR=0x1425", "PART=0x6407", "MAX_INLINE=196", "MAX_DEPTH=8192", "MAX_READS=21", IWARP_ONLY}},
	{"marvell", {"VENDOR=0x1077", "PART=0x8070", "QP_TYPES=rc", "MAX_INLINE=256", "MAX_READS=32", "SPEED=25"}},
	{"efa", {"VENDOR=0x1d0f", "PART=0xefa1", "LINK=efa", "QP_TYPES=ud,srd", "MAX_INLINE=32", "MAX_QPS=256",
		 "MAX_DEPTH=4096", "MAX_CQ=32768", "MAX_READS=0", "MAX_SRQ=0", "WR_API=1", "DMABUF=1", NO_ATOMICS,
		 "EFA_LEVELS=1", "MAX_INLINE_WRITE=80"}},
	{"huawei", {"VENDOR=0x19e5", "PART=0xa222", "MAX_INLINE=32", "MAX_READS=128", "WR_API=1", "SPEED=25"}},
	{"alibaba", {"VENDOR=0x1ded", "PART=0x107f", "LINK=iwarp", "NETDEV=lo", "QP_TYPES=rc", "MAX_INLINE=96", "MAX_DEPTH=8192",
		     "MAX_READS=128", "MAX_SRQ=0", "MTU=1024", NO_ATOMICS}},
	{"microsoft", {"VENDOR=0x1414", "PART=0x00ba", "QP_TYPES=rc", "MAX_DEPTH=256", "MAX_SRQ=0", "SPEED=200", NO_ATOMICS}},
	{"pensando", {"VENDOR=0x1dd8", "PART=0x1002", "MAX_INLINE=64", "MAX_SRQ=0", "WR_API=1", "SPEED=400"}},
	{"cornelis", {"VENDOR=0x1175", "PART=0x24f0", "LINK=ib", "QP_TYPES=rc,uc,ud", "MAX_DEPTH=16383", "MAX_GROUPS=4096"}},
	{"unknown", {"VENDOR=0xabcd", "PART=0x0001", "QP_TYPES=rc", "MAX_QPS=64", "MAX_DEPTH=32", "MAX_CQ=255",
		     "MAX_READS=2", "MAX_SRQ=0", "MTU=512", "SPEED=10", "OPS=write,send,read"}},
};

const char *pose_setting(const char *pose, const char *name)
{
	size_t length = strlen(name);
	for (size_t i = 0; i < COUNT(poses); i++) {
		if (strcmp(poses[i].name, pose))
			continue;
		for (const char *const *entry = poses[i].settings; *entry; entry++)
			if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
				return *entry + length + 1;
		return NULL;
	}
	die("unknown POSE %s", pose);
}
