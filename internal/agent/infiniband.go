package agent

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"stride/internal/agent/protocol"
)

// toolArguments holds all that a coordinator can have run. None of it resets a counter or changes a setting.
var toolArguments = map[protocol.ToolName][]string{
	protocol.Discover:   {},
	protocol.DumpTables: {"-n"},
	// These spare the subnet manager a query for every path, and keep the site's thresholds from hiding counts.
	protocol.QueryErrors: {"--skip-sl", "--threshold-file", "/dev/null"},
}

// A server's token lets its holder use the NICs, and not survey the whole fabric with the server's rights.
var errToolOnServer = errors.New("stride serve runs no fabric tools for its clients")

var deviceName = regexp.MustCompile(`^\w[\w.-]{0,63}$`)

const (
	// maxPackedBytes fits a message once it is in base 64.
	maxPackedBytes  = 11 << 20
	maxWarningBytes = 256 << 10
)

func (a *agent) runTool(ctx context.Context, request protocol.ToolRequest) (reply protocol.ToolReply, err error) {
	if a.Access != Owner {
		return reply, errToolOnServer
	}
	ctx, cancel := context.WithTimeoutCause(ctx, protocol.ToolTimeout,
		fmt.Errorf("it did not end within %v", protocol.ToolTimeout))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	command, err := toolCommand(ctx, request)
	if err != nil {
		return reply, err
	}
	tooLong := func() { stop(errors.New("it printed more than stride takes")) }
	var packed, warnings bytes.Buffer
	packer := gzip.NewWriter(&boundedWriter{to: &packed, left: maxPackedBytes, onFull: tooLong})
	command.Stdout = &boundedWriter{to: packer, left: protocol.MaxToolBytes, onFull: tooLong}
	command.Stderr = &boundedWriter{to: &warnings, left: maxWarningBytes, onFull: func() {}}
	err = command.Run()
	_ = packer.Close() // its writer never fails
	// ibqueryerrors exits 1 when it has errors to report.
	hasFoundErrors := request.Tool == protocol.QueryErrors && command.ProcessState.ExitCode() == 1
	switch {
	case ctx.Err() != nil:
		return reply, fmt.Errorf("%s was stopped: %w", request.Tool, context.Cause(ctx))
	case err != nil && !hasFoundErrors:
		first, _, _ := strings.Cut(strings.TrimSpace(warnings.String()), "\n")
		return reply, fmt.Errorf("%s failed (%w): %.200s", request.Tool, err, first)
	}
	return protocol.ToolReply{Output: packed.Bytes(), Warnings: warnings.String()}, nil
}

func toolCommand(ctx context.Context, request protocol.ToolRequest) (*exec.Cmd, error) {
	arguments, known := toolArguments[request.Tool]
	if !known || request.Device != "" && !deviceName.MatchString(request.Device) {
		return nil, fmt.Errorf("%.40q on %.40q is nothing that an agent runs", request.Tool, request.Device)
	}
	if request.Device != "" {
		arguments = append([]string{"-C", request.Device, "-P", strconv.Itoa(request.Port)}, arguments...)
	}
	path, err := exec.LookPath(string(request.Tool))
	if err != nil {
		// Only root has it on its PATH, though others may have the rights.
		path, err = exec.LookPath("/usr/sbin/" + string(request.Tool))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not installed", request.Tool)
	}
	command := exec.CommandContext(ctx, path, arguments...)
	command.WaitDelay = time.Second
	return command, nil
}

// boundedWriter passes on so many bytes. It drops the rest, and calls onFull.
type boundedWriter struct {
	to     io.Writer
	left   int
	onFull func()
}

func (w *boundedWriter) Write(data []byte) (int, error) {
	if len(data) > w.left {
		w.onFull()
	}
	kept := data[:min(len(data), w.left)]
	w.left -= len(kept)
	_, err := w.to.Write(kept)
	return len(data), err
}
