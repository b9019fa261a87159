// A contender: stdin to JSON on stdout, with Snowplow's Go analytics SDK and nothing else.
package main

import (
	"bufio"
	"log"
	"os"

	"github.com/snowplow/snowplow-golang-analytics-sdk/analytics"
)

func main() {
	in, out := bufio.NewScanner(os.Stdin), bufio.NewWriterSize(os.Stdout, 1<<20)
	in.Buffer(make([]byte, 1<<20), 16<<20)
	defer out.Flush()
	for in.Scan() {
		event, err := analytics.ParseEvent(in.Text())
		if err != nil {
			log.Fatal(err)
		}
		json, err := event.ToJson()
		if err != nil {
			log.Fatal(err)
		}
		out.Write(append(json, '\n'))
	}
}
