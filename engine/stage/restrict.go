package stage

import (
	"maps"

	"github.com/sluice-engine/sluice/devices"
)

// restricts reports whether a message is restricted once a device has passed or delayed it.
// rewrote says that the device changed the body.
func (s *Stage) restricts(d *Device, before, after *devices.Message, rewrote bool) bool {
	switch {
	case before.Restricted:
		return true
	case d.Restrict != nil:
		return *d.Restrict
	case after.Restricted:
		return true // the device knows of a secret that the channel does not, such as a fetched token
	case d.Expander != nil:
		return d.handlesSecret()
	case !rewrote && maps.Equal(before.Meta, after.Meta):
		return false
	case d.UsesSecret:
		return true
	}
	return s.Redactor != nil && s.Redactor.Gained(Content(before.Body(), before.Meta), Content(after.Body(), after.Meta))
}

// handlesSecret reports whether what the device says or makes may hold a secret in a form that masking misses.
func (d *Device) handlesSecret() bool {
	if d.Restrict != nil {
		return *d.Restrict
	}
	_, fetches := d.Expander.(devices.Fetcher)
	return d.UsesSecret && !fetches
}

// Content returns the parts of a message that may hold a secret.
func Content(body []byte, meta devices.Metadata) [][]byte {
	parts := [][]byte{body}
	for name, value := range meta {
		parts = append(parts, []byte(name), []byte(value.Data))
	}
	return parts
}
