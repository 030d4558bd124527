package http

import "github.com/sluice-engine/sluice/devices"

// require returns a problem with the text if ok is false.
func require(ok bool, text string, key ...string) []devices.Problem {
	if ok {
		return nil
	}
	return []devices.Problem{{Key: key, Text: text}}
}

const notHeaderName = "this is not a header's name: use letters, digits and hyphens"
