package mail

import (
	"context"
	"net/mail"

	"github.com/sluice-engine/sluice/devices"
)

// Rehearse implements [devices.Rehearser]. It needs no mail server, and reads no certificate.
func (c Config) Rehearse(_ devices.Env, outside devices.Outside) (any, error) {
	r := rehearsal{newComposer(c), outside}
	r.address = rehearseAddress
	return r, nil
}

// rehearseAddress is [renderAddress], but accepts any text from a template that cannot give an address.
// Such a template has passed validation only because it has a variable or a secret that is not set.
func rehearseAddress(ctx context.Context, t devices.Template, m *devices.Message) (mail.Address, error) {
	if canGiveAddress(t) {
		return renderAddress(ctx, t, m)
	}
	text, err := t.Render(ctx, m, nil)
	return mail.Address{Address: text}, err
}

// A rehearsal is a mail-send device that connects to nothing.
type rehearsal struct {
	composer
	outside devices.Outside
}

// Process implements [devices.Processor].
func (r rehearsal) Process(ctx context.Context, m *devices.Message) devices.Result {
	out, err := r.compose(ctx, m)
	if err != nil {
		return devices.Fail(err)
	}
	m.Record(r.exchangeOf(out))
	err = r.outside(ctx, sendingOf(out)).Err()
	switch {
	case err == nil:
		return devices.Pass()
	case devices.IsPermanent(err):
		return devices.Fail(err)
	}
	return devices.Cancel(err)
}
