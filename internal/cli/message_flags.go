package cli

import (
	"fmt"

	"github.com/sluice-engine/sluice/devices"
)

// largestBody keeps a message and its changed copy within one PostgreSQL statement.
const largestBody = 256 * devices.MB

// messageFlags are the limits on one message, which a test shares with the server.
type messageFlags struct {
	MaxHops uint8        `group:"Limits" default:"16" help:"The most branches that one message may take. Past that it is errored, as is a message that cycles have multiplied over 1,000 times."`
	MaxBody devices.Size `group:"Limits" default:"64MB" help:"The largest body of a message, up to 256MB. A larger new message stays with its source, and a device that makes one errors its message."`
}

func (f messageFlags) checkMaxBody() error {
	if f.MaxBody > largestBody {
		return fmt.Errorf("--max-body can be at most %dMB", largestBody/devices.MB)
	}
	return nil
}
