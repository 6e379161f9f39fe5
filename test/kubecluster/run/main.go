// Command run runs a program, by default a shell, beside the cluster of package kubecluster. It needs root,
// and stride and the cluster's programs on PATH:
//
//	go run ./test/kubecluster/run stride fabric scan --launch kubernetes --image stride --selector pool=rdma -d soft0
package main

import (
	"log"
	"os"
	"os/exec"
	"os/signal"

	"stride/test/kubecluster"
)

func main() {
	// Ctrl-C is for the program.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	command := kubecluster.Enter(os.Args...)
	if kubecluster.Inside() {
		if _, err := kubecluster.Start(); err != nil {
			log.Fatal(err)
		}
		command = exec.Command("bash")
		if len(os.Args) > 1 {
			command = exec.Command(os.Args[1], os.Args[2:]...)
		}
	}
	command.Stdin = os.Stdin
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	if err := command.Run(); command.ProcessState == nil {
		log.Fatal(err)
	}
	os.Exit(command.ProcessState.ExitCode())
}
