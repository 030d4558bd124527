package split

import (
	"bytes"
	"fmt"

	"github.com/sluice-engine/sluice/devices"
)

// withLineFeeds normalizes two unusual line ends to a line feed: CR alone, and
// CR CR LF. The second occurs when a Windows program converts CRLF text again.
func withLineFeeds(text []byte) []byte {
	if bytes.IndexByte(text, '\n') >= 0 {
		return bytes.ReplaceAll(text, []byte("\r\r\n"), []byte("\n"))
	}
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
}

func errorAt(line int, format string, args ...any) error {
	return devices.Permanent(fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...)))
}
