package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// perSample counts the instructions inside one latency sample: from a reading of the CPU's counter, past a
// doorbell, to the next reading. callgrind cannot see those, so this steps through the polling thread.
func perSample(j job) side {
	return counted(
		emulated{job: j, settings: "ON_DOORBELL=1 SINK=1"},
		func(ctx context.Context, client *exec.Cmd, _ string) (
			float64, error,
		) {
			thread, err := busyThread(ctx, client)
			if err != nil {
				return 0, err
			}
			runtime.LockOSThread() // only the thread that attached may trace
			defer runtime.UnlockOSThread()
			if err := unix.PtraceSeize(thread); err != nil {
				return 0, err
			}
			defer func() { _ = unix.PtraceDetach(thread) }() // the client is ended next
			if err := unix.PtraceInterrupt(thread); err != nil {
				return 0, err
			}
			return stepSamples(ctx, thread)
		},
	)
}

// busyThread waits for a thread that has been in the kernel as long as only the emulator's page faults keep one.
func busyThread(ctx context.Context, client *exec.Cmd) (int, error) {
	const systemTimeField, ticks = 12, 20 // counted from after the name
	for {
		stats, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", client.Process.Pid)) // the pattern is valid
		for _, path := range stats {
			stat, _ := os.ReadFile(path) // a thread may have ended
			fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
			if len(fields) <= systemTimeField {
				continue
			}
			if used, _ := strconv.Atoi(string(fields[systemTimeField])); used >= ticks {
				return strconv.Atoi(filepath.Base(filepath.Dir(path)))
			}
		}
		if err := pause(ctx, client); err != nil {
			return 0, err
		}
	}
}

// stepSamples gives the median of a few samples. It leaves out the emulator, which runs in the handler of a
// page fault and returns to the instruction that faulted.
func stepSamples(ctx context.Context, thread int) (float64, error) {
	const wanted = 3
	rdtsc := []byte{0x0f, 0x31}
	var (
		samples      []int
		count        int
		begun, rung  bool
		faultedAt    uint64
		status       unix.WaitStatus
		registers    unix.PtraceRegs
		instruction  = make([]byte, len(rdtsc))
		passedSignal unix.Signal
	)
	for ctx.Err() == nil {
		if _, err := unix.Wait4(thread, &status, unix.WALL, nil); err != nil {
			return 0, err
		}
		if err := unix.PtraceGetRegs(thread, &registers); err != nil {
			return 0, err
		}
		if _, err := unix.PtracePeekText(thread, uintptr(registers.PC()), instruction); err != nil {
			return 0, err
		}
		passedSignal = 0
		switch {
		case status.StopSignal() == unix.SIGSEGV:
			passedSignal = unix.SIGSEGV
			faultedAt = registers.PC()
			rung = true
		case faultedAt != 0:
			if registers.PC() == faultedAt {
				faultedAt = 0
			}
		case bytes.Equal(instruction, rdtsc):
			if begun && rung {
				samples = append(samples, count)
			}
			begun = true
			rung = false
			count = 1
		default:
			count++
		}
		if len(samples) == wanted {
			slices.Sort(samples)
			return float64(samples[wanted/2]), nil
		}
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SINGLESTEP, uintptr(thread), 0,
			uintptr(passedSignal), 0, 0)
		if errno != 0 {
			return 0, errno
		}
	}
	return 0, ctx.Err()
}
