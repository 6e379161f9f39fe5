// Package schema ships the JSON Schema of a result. Its test generates the file from the types.
package schema

import _ "embed"

// Result is the JSON Schema of stride.result/1.
//
//go:embed result.schema.json
var Result []byte
