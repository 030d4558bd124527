package config

import (
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

// A peer is a device that uses something, such as a port, that a device of another channel may use too.
type peer struct {
	channel string
	config  any
}

// recordPeerDevices keeps the valid devices that are a [devices.PeerValidator], to check them
// when every file has been read.
func (f *channelFile) recordPeerDevices(all []decodedDevice) {
	for _, device := range all {
		if _, ok := device.Config.(devices.PeerValidator); ok && device.valid {
			f.peerDevices = append(f.peerDevices, device)
		}
	}
}

// checkPeers reports each conflict between two channels in the file that was read later.
func checkPeers(files []*channelFile) {
	byType := map[string][]peer{}
	for _, file := range files {
		for _, device := range file.peerDevices {
			if file.channel.Name == "" {
				continue
			}
			accepted := file.checkPeer(device, byType[device.Type])
			if accepted {
				byType[device.Type] = append(byType[device.Type], peer{file.channel.Name, device.Config})
			}
		}
	}
}

// checkPeer reports the device's first conflict with a peer, and returns true if it has none.
func (f *channelFile) checkPeer(device decodedDevice, peers []peer) bool {
	for _, other := range peers {
		if other.channel == f.channel.Name {
			continue
		}
		problems := device.Config.(devices.PeerValidator).ValidatePeer(other.channel, other.config)
		problems = slices.DeleteFunc(problems, func(p devices.Problem) bool { return device.skipped.overlaps(p.Key) })
		for _, problem := range problems {
			f.reportSetting(device, problem.Key, "%s", problem.Text)
		}
		if len(problems) > 0 {
			return false
		}
	}
	return true
}
