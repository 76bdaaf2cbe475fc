// Prints the protocol that Go's client used for a URL, and the status.
package main

import (
	"fmt"
	"net/http"
	"os"
)

func main() {
	// Reading the roots is part of the handshake, and can take long under emulation.
	http.DefaultTransport.(*http.Transport).TLSHandshakeTimeout = 0
	response, err := http.Get(os.Args[1])
	if err != nil {
		panic(err)
	}
	fmt.Println(response.Proto, response.StatusCode)
}
