// Serves Google's own fake of Pub/Sub on a free loopback port and prints the address.
// For each line on stdin it then prints every message, with its counts, as JSON.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"

	"cloud.google.com/go/pubsub/v2/pstest"
)

func main() {
	server := pstest.NewServerWithAddress("127.0.0.1:0")
	fmt.Println(server.Addr)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		json.NewEncoder(os.Stdout).Encode(server.Messages())
	}
}
