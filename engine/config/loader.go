package config

import (
	"cmp"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// A Loader reads and validates channel files. It does not use the network, and
// reads only the files that it is given and the files that contain their secrets.
type Loader struct {
	// Kinds are the types of device that a file may name, besides the queue and the branch.
	Kinds []devices.Kind
	// Env looks up a variable. If it is nil, the process's environment is used.
	Env func(name string) (string, bool)
	// MaxFileSize limits the size of a channel file, and of a secret's file. 0 means 1MB.
	MaxFileSize devices.Size
	// Limits apply to the channels' jq programs and templates.
	Limits query.Limits
	// WithoutSecrets replaces an unset ${secret:NAME} with a placeholder, and reports no finding for it.
	// [Channel.Unchecked] lists the settings that got one. Such a channel must not be served.
	WithoutSecrets bool
	// WithoutVariables does the same for a ${NAME} that is unset and has no default.
	WithoutVariables bool
}

// Parse checks the contents of one file. It returns a channel or findings, never both.
// It does not check whether a branch's targets exist; [Loader.Load] does.
func (l Loader) Parse(file string, data []byte) (*Channel, Findings) {
	f := l.decodeChannel(file, data)
	if findings := f.decoder.finish(); findings != nil {
		return nil, findings
	}
	return f.channel, nil
}

// Decode checks the settings of one device alone, without name, type, retry or
// timeout. It returns a config for kind.Open or findings, never both.
func (l Loader) Decode(kind devices.Kind, settingsYAML string) (config any, findings Findings) {
	d := l.newDecoder(kind.Type)
	config = kind.NewConfig()
	root, ok := d.doc.parse([]byte(settingsYAML), oneChannelPerFile)
	if root == nil {
		root = emptyMapping()
	}
	if ok {
		d.decodeMapping(root, nil, "a mapping of settings", config)
	}
	if findings := d.finish(); findings != nil {
		return nil, findings
	}
	return config, nil
}

func (l Loader) maxFileSize() devices.Size { return cmp.Or(l.MaxFileSize, devices.MB) }
