package inspect

import (
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/redact"
)

// Settings returns the config struct of a loaded channel's device, for an
// operation that is particular to its kind. The struct may contain secrets, so
// whatever is shown of it or of its system passes through the redactor first.
func (in *Inspector) Settings(channel, name string) (any, *redact.Redactor, error) {
	c, err := in.snapshot().Channel(channel)
	if err != nil {
		return nil, nil, err
	}
	for _, d := range c.OpenDevices {
		if d.Name == name {
			return d.Config, c.Redactor, nil
		}
	}
	return nil, nil, errs.New(errs.ErrNotFound, "the channel %s has no device %.64q", channel, name)
}
