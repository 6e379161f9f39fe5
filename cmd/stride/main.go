// Command stride measures RDMA paths.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"stride/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second Ctrl-C ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Main(ctx, os.Args, os.Stdout, os.Stderr))
}
