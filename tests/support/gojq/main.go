// Runs jq programs on gojq, with no compiler options. Each line of stdin is {"program", "input"}, and each line of
// stdout is {"output"}, {"error"}, or {} for a program that gave nothing.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"

	"github.com/itchyny/gojq"
)

type request struct {
	Program string
	Input   any
}

func firstOutput(asked request) map[string]any {
	query, err := gojq.Parse(asked.Program)
	if err != nil {
		return map[string]any{"error": "compile"}
	}
	code, err := gojq.Compile(query)
	if err != nil {
		return map[string]any{"error": "compile"}
	}
	value, found := code.Run(asked.Input).Next()
	if !found {
		return map[string]any{}
	}
	if _, failed := value.(error); failed {
		return map[string]any{"error": "run"}
	}
	text, err := json.Marshal(value)
	if err != nil {
		return map[string]any{"error": "encode"}
	}
	return map[string]any{"output": string(text)}
}

func main() {
	requests, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var asked request
		if err := requests.Decode(&asked); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if err := answers.Encode(firstOutput(asked)); err != nil {
			log.Fatal(err)
		}
	}
}
