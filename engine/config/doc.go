// Package config turns channel files into validated channels, or into findings
// that name the file, line and column of each mistake.
//
// A [Loader] is the entry point. The work is divided among these types:
//
//   - collector finds the files of one load, and checks them against each other.
//   - sourceFile parses one file, and reads its instances.
//   - sharedFiles reads each library, table and list of instances once.
//   - channelFile builds one channel, and checks the rules between its devices.
//   - decoder decodes YAML nodes into structs by their tags, and runs their validators.
//   - substituter replaces ${…} with variables, secrets, placeholders and the values of an instance.
//   - document parses one file, and finds keys and positions in it.
//   - reporter collects the findings of one channel.
//
// Decoding continues after a mistake, so that one run gives all findings. The
// package starts no goroutines.
package config
