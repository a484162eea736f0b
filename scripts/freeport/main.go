// Command freeport prints a free loopback port whose successor is free too.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"net"
)

func main() {
	for range 100 {
		// Below the ephemeral range, where no outgoing connection takes it while a server starts.
		if port := 20000 + rand.IntN(12000); free(port) && free(port+1) {
			fmt.Println(port)
			return
		}
	}
	log.Fatal("found no free port")
}

func free(port int) bool {
	l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	return err == nil && l.Close() == nil
}
