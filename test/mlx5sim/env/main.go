// Command env prints the variables that put a shell on the emulated NICs of the fabric in a folder.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"stride/test/mlx5sim"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: export $(go run ./test/mlx5sim/env FOLDER)")
	}
	fabric, err := mlx5sim.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Join(fabric.Env(), " "))
}
