package http

import (
	"slices"
	"strings"
)

// namesCredential reports whether a header or parameter has a name that is
// commonly used for credentials.
func namesCredential(name string) bool {
	name = "_" + snakeCase(name)
	return slices.ContainsFunc(strings.Fields("authorization cookie token secret password signature api_key apikey"),
		func(word string) bool { return strings.HasSuffix(name, "_"+word) })
}

func snakeCase(name string) string { return strings.ReplaceAll(strings.ToLower(name), "-", "_") }

const notHeaderName = "this is not a header's name: use letters, digits and hyphens"
