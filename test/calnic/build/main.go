// Command build prints the path of the calnic library, after compiling it if need be.
package main

import (
	"fmt"
	"log"

	"stride/test/calnic"
)

func main() {
	library, err := calnic.Build()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(library)
}
