// What the direct path knows of ConnectX: the part of rdma-core's infiniband/mlx5dv.h that it uses, declared
// here so that the build needs no vendor's header. Fields of type __be are big-endian.
#pragma once

#include <infiniband/verbs.h>

// struct mlx5dv_qp. The library writes nothing past comp_mask while that is 0.
struct stride_mlx5_qp {
	struct stride_mlx5_records {
		__be32 receive, send;
	} *records;
	struct stride_mlx5_ring {
		void *start;
		uint32_t count, stride;
	} send, receive;
	void *doorbell;
	uint32_t blueflame_bytes; // of each of the register's two buffers, or 0
	uint64_t comp_mask, unused[8];
};

// struct mlx5dv_cq
struct stride_mlx5_cq {
	void *start;
	__be32 *records; // MLX5_CONSUMED_RECORD and MLX5_ARM_RECORD
	uint32_t count, stride;
	void *page;
	uint32_t number;
	uint64_t comp_mask;
};

enum { MLX5_CONSUMED_RECORD, MLX5_ARM_RECORD };

enum {
	MLX5_BLOCK = 64,   // a WQE starts on one, and takes whole ones
	MLX5_SEGMENT = 16, // the unit of its size
	MLX5_ARM_REGISTER = 0x20,
	MLX5_SIGNALLED = 2 << 2,
	MLX5_NO_KEY = 0x100, // ends a receive's list of segments
	MLX5_ATOMIC_BYTES = 8,
};

#define MLX5_INLINE 0x80000000u

enum {
	MLX5_WRITE = 0x08,
	MLX5_WRITE_IMMEDIATE = 0x09,
	MLX5_SEND = 0x0a,
	MLX5_SEND_IMMEDIATE = 0x0b,
	MLX5_READ = 0x10,
	MLX5_COMPARE_SWAP = 0x11,
	MLX5_FETCH_ADD = 0x12,
};

// struct mlx5_wqe_ctrl_seg
struct mlx5_control {
	__be64 head; // from the top: a byte of 0, 16 bits of block counter, the opcode, 24 of QP number, the segments
	union {
		__be64 tail;
		struct {
			uint8_t reserved[3], flags;
			__be32 immediate;
		};
	};
};

// struct mlx5_wqe_raddr_seg
struct mlx5_remote {
	__be64 addr;
	__be64 key; // in the top half; the other is reserved
};

// struct mlx5_wqe_atomic_seg
struct mlx5_atomic {
	__be64 swap_or_add, compare;
};

// struct mlx5_wqe_data_seg
struct mlx5_data {
	__be64 length_and_key; // the length is the top half
	__be64 addr;
};

// struct mlx5_cqe64, and struct mlx5_err_cqe where that differs
struct mlx5_cqe {
	uint8_t payload[32];
	__be32 user_index, immediate, unused, length;
	uint8_t timestamp[6], vendor_syndrome, syndrome;
	__be32 qp_number; // in the low 24 bits
	__be16 wqe_counter;
	uint8_t signature;
	uint8_t kind_and_owner; // the kind in the top four bits, then the bits below
};

enum {
	MLX5_CQE_OWNER = 1,
	MLX5_CQE_SOLICITED = 2,
	MLX5_CQE_PAYLOAD_32 = 4, // the message is in the CQE's payload, and not in its buffer
	MLX5_CQE_PAYLOAD_64 = 8, // it is in the 64 bytes before, which a CQE of 128 has
};

enum {
	MLX5_CQE_SENT = 0,
	MLX5_CQE_WRITE_IMMEDIATE = 1,
	MLX5_CQE_SEND = 2,
	MLX5_CQE_SEND_IMMEDIATE = 3,
	MLX5_CQE_SEND_FAILED = 13,
	MLX5_CQE_RECEIVE_FAILED = 14,
	MLX5_CQE_EMPTY = 15,
};

_Static_assert(sizeof(struct mlx5_control) == MLX5_SEGMENT && sizeof(struct mlx5_cqe) == MLX5_BLOCK, "layout");

// These call mlx5dv_init_obj, and return 0 or an errno. Once a CQ has been viewed, libmlx5 leaves it alone.
int stride_mlx5_view_qp(struct ibv_qp *qp, struct stride_mlx5_qp *view);
int stride_mlx5_view_cq(struct ibv_cq *cq, struct stride_mlx5_cq *view);
