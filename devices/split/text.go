package split

import (
	"bytes"
	"fmt"

	"github.com/sluice-engine/sluice/devices"
)

// withLineFeeds mends text whose lines all end in a carriage return alone,
// or in two before the line feed, as when a program on Windows converts CRLF again.
func withLineFeeds(text []byte) []byte {
	if bytes.IndexByte(text, '\n') >= 0 {
		return bytes.ReplaceAll(text, []byte("\r\r\n"), []byte("\n"))
	}
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}

func faultAt(line int, format string, args ...any) error {
	return devices.Permanent(fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...)))
}
