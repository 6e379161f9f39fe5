package verbs

// #include "queue.h"
import "C"

import (
	"errors"
	"fmt"
	"sort"
	"syscall"

	"stride/internal/rdma"
)

// createError explains why a part of a queue could not be made.
func (q *queue) createError(what string, err error) error {
	name := q.device.info.Name
	if isAny(err, syscall.EOPNOTSUPP, syscall.ENOSYS) {
		return fmt.Errorf("%s is %w (%s)", what, rdma.ErrUnsupported, name)
	}
	err = cause(err)
	advice := q.memlockAdvice(err)
	switch {
	case advice != "":
	case errors.Is(err, syscall.EINVAL):
		// A provider checks sizes itself, and the kernel's log then has nothing.
		advice = fmt.Sprintf("its provider refuses %d sends and %d receives on each of %d QPs; "+
			"try fewer --qps, or shallower queues", q.config.SendDepth, q.config.ReceiveDepth, q.config.QPs)
		if q.traits.Split {
			advice += ", or -c RC"
		}
	default:
		advice = "try fewer --qps or shallower queues, and " + askKernel
	}
	return fmt.Errorf("%s cannot create %s: %w; %s", name, what, err, advice)
}

func (q *queue) memlockAdvice(err error) string {
	// No provider's work requests and completions are smaller than this.
	const entryBytes = 32
	entries := uint64(q.config.QPs * (q.config.SendDepth + q.config.ReceiveDepth))
	return memlockAdvice(err, lockedBytes.Load()+2*entries*entryBytes)
}

// createQPError is createError for QP i. Where only the depth stands in the way, it names the limit.
func (q *queue) createQPError(i int, err error) error {
	if i == 0 && errors.Is(err, syscall.EINVAL) {
		if most := q.deepestSendQueue(); most > 0 {
			return &rdma.DepthError{
				Device: q.device.info.Name, Connection: q.config.Connection, Asked: q.config.SendDepth, Most: most,
			}
		}
	}
	return q.createError(fmt.Sprintf("%s QP %d of %d", q.config.Connection, i+1, len(q.qps)), err)
}

// deepestSendQueue searches below the depth that was refused. It is 0 where no depth would do.
func (q *queue) deepestSendQueue() int {
	refused := q.config.SendDepth
	defer func() { q.config.SendDepth = refused }()
	return sort.Search(refused-1, func(below int) bool {
		q.config.SendDepth = below + 1
		probe, err := q.createQP()
		return err != nil || C.ibv_destroy_qp(probe) != 0
	})
}
