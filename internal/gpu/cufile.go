package gpu

// #include "calls.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
)

var cuFileCauses = map[int]string{
	5001: "the nvidia-fs driver is not loaded; modprobe nvidia-fs, or allow compat mode",
	5002: "cufile.json has a bad property; run stride gds check",
	5003: "cufile.json has a value out of range; run stride gds check",
	5004: "nvidia-fs and libcufile are of different releases",
	5007: "this platform does not support it; see gdscheck -p",
	5008: "this file system does not support it; see gdscheck -p",
	5009: "this GPU does not support it",
	5011: "CUDA failed; check nvidia-smi and dmesg",
	5016: "the buffers pass max_device_pinned_mem_size_kb",
	5019: "it refuses the file's open flags",
	5020: "the file is not open for O_DIRECT",
	5022: "it refuses an argument; see cufile.log",
	5025: "the driver or the file may not be accessed",
	5034: "cufile.json denies this file; run stride gds check",
	5036: "GPU memory cannot be pinned; ask for a smaller size or fewer threads",
}

func cuFileError(status C.CUfileError_t, doing string) error {
	switch {
	case status.code == 0:
		return nil
	case status.code == C.STRIDE_CUFILE_CUDA_ERROR && status.cuda != 0:
		return cudaError(status.cuda, doing+" for cuFile")
	}
	return fmt.Errorf("cuFile cannot %s (%d): %s",
		doing, status.code, cmp.Or(cuFileCauses[int(status.code)], "see cufile.log"))
}

var loadCuFile = sync.OnceValue(func() error {
	var problem [512]C.char
	if !C.stride_load_cufile(&problem[0], C.size_t(len(problem))) {
		return fmt.Errorf("no usable cuFile (%s); install libcufile, or put CUDA's lib64 on LD_LIBRARY_PATH",
			C.GoString(&problem[0]))
	}
	return nil
})

// session is cuFile's driver, which is open while any file is.
var session struct {
	sync.Mutex
	files         int
	compatAllowed C.bool
}

type cuFile struct {
	context       C.CUcontext
	handle        C.uintptr_t
	buffer        C.CUdeviceptr // 0 until it is registered
	compatAllowed bool
	// borrowed is set where another file has registered the buffer, which cuFile allows only once.
	borrowed bool
}

func (c cudaContext) openFile(fd int, address, bytes uint64) (File, error) {
	if err := loadCuFile(); err != nil {
		return nil, err
	}
	file := &cuFile{context: c.handle}
	if err := file.joinSession(); err != nil {
		return nil, err
	}
	var handle C.uintptr_t
	err := cuFileError(C.stride_cufile_add_file(c.handle, C.int(fd), &handle), "register the file")
	if err == nil {
		file.handle = handle
		err = cuFileError(C.stride_cufile_add_buffer(c.handle, C.CUdeviceptr(address), C.size_t(bytes)),
			"register the buffer")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	file.buffer = C.CUdeviceptr(address)
	return file, nil
}

func (f *cuFile) Beside(fd int) (File, error) {
	file := &cuFile{context: f.context, buffer: f.buffer, borrowed: true}
	if err := file.joinSession(); err != nil {
		return nil, err
	}
	var handle C.uintptr_t
	if err := cuFileError(C.stride_cufile_add_file(f.context, C.int(fd), &handle), "register the file"); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	file.handle = handle
	return file, nil
}

func (f *cuFile) joinSession() error {
	session.Lock()
	defer session.Unlock()
	if session.files == 0 {
		if err := cuFileError(C.stride_cufile_open(f.context, &session.compatAllowed), "start"); err != nil {
			return err
		}
	}
	session.files++
	f.compatAllowed = bool(session.compatAllowed)
	return nil
}

func (f *cuFile) CompatAllowed() bool { return f.compatAllowed }

func (f *cuFile) Move(bufferOffset, bytes int, fileOffset int64, write bool) (int, error) {
	moved, errno := C.stride_cufile_move(f.context, f.handle, f.buffer, C.size_t(bytes),
		C.off_t(fileOffset), C.off_t(bufferOffset), C.bool(write))
	switch {
	case moved >= 0:
		return int(moved), nil
	case moved == -1 && errno != nil:
		return 0, errno
	}
	return 0, cuFileError(C.CUfileError_t{code: C.int(-moved)}, "move the data")
}

func (f *cuFile) Close() (err error) {
	if f.buffer != 0 && !f.borrowed {
		err = cuFileError(C.stride_cufile_drop_buffer(f.context, f.buffer), "deregister the buffer")
	}
	if f.handle != 0 {
		C.stride_cufile_drop_file(f.context, f.handle)
	}
	session.Lock()
	defer session.Unlock()
	session.files--
	if session.files == 0 {
		err = errors.Join(err, cuFileError(C.stride_cufile_close(f.context), "stop"))
	}
	return err
}
