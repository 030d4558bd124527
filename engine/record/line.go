package record

import (
	"bytes"
	"encoding/json"
	"strconv"
)

// appendLine adds the step as a line of JSON. Most steps have only names and
// numbers, and every message has one, so those are written without reflection.
func (s *Step) appendLine(out []byte) []byte {
	if s.Log != nil || s.Exchange != nil || s.By != "" || s.To != "" || s.Until != 0 || s.Repeats != 0 || s.Since != 0 || s.Outcome == "" || s.At == 0 ||
		s.Erased || !isPlain(s.Summary) ||
		!isPlain(s.Device) || !isPlain(s.Outcome) || !isPlain(s.Reason) || !isPlain(s.Node) || !isPlain(s.Version) {
		return append(out, encode(*s)...)
	}
	start := len(out)
	out = appendNumber(out, `,"n":`, int64(s.Attempt))
	out = appendText(appendText(appendText(out, `,"d":"`, s.Device), `,"o":"`, s.Outcome), `,"r":"`, s.Reason)
	out = appendNumber(appendNumber(out, `,"t":`, int64(s.At)), `,"us":`, s.Took)
	out = appendText(appendText(out, `,"node":"`, s.Node), `,"v":"`, s.Version)
	out[start] = '{'
	if s.Rewrote {
		out = append(out, `,"w":true`...)
	}
	out = appendText(out, `,"sum":"`, s.Summary)
	if s.Restricted {
		out = append(out, `,"restricted":true`...)
	}
	return append(out, "}\n"...)
}

func encode(s Step) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(&s) // a Step always encodes, and a Buffer never fails
	return out.Bytes()
}

// isPlain reports whether JSON writes the text as it is.
func isPlain(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

func appendText(out []byte, key, text string) []byte {
	if text == "" {
		return out
	}
	return append(append(append(out, key...), text...), '"')
}

func appendNumber(out []byte, key string, n int64) []byte {
	if n == 0 {
		return out
	}
	return strconv.AppendInt(append(out, key...), n, 10)
}
