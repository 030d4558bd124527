// Custom is a Sluice with one more kind of device, which signs each message.
package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"github.com/sluice-engine/sluice"
	"github.com/sluice-engine/sluice/devices"
)

// signer is both the device's settings and the device.
type signer struct {
	Key  devices.Secret `yaml:"key" required:"true" doc:"The key to sign with."`
	Meta string         `yaml:"meta" doc:"The entry of the metadata that takes the signature."`
}

func (s signer) Process(_ context.Context, m *devices.Message) devices.Result {
	if len(m.Body()) == 0 {
		return devices.Filter("there is nothing to sign")
	}
	mac := hmac.New(sha256.New, []byte(s.Key))
	mac.Write(m.Body())
	m.SetMeta(s.Meta, devices.Text(hex.EncodeToString(mac.Sum(nil))))
	return devices.Pass()
}

func signKind() devices.Kind {
	return devices.ProcessorKind("sign", "Signs a message's body with HMAC-SHA256.",
		signer{Meta: "signature"},
		func(s signer, _ devices.Env) (devices.Processor, error) { return s, nil })
}

func main() { sluice.Main(signKind()) }
