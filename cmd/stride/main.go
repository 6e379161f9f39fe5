// Command stride measures RDMA paths.
package main

import (
	"os"

	"stride/internal/cli"
)

func main() { os.Exit(cli.Process()) }
