"""What all figures share. These modules load matplotlib, so a result imports them when it is drawn."""
