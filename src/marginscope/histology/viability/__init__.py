"""Viable tumour, necrosis and host tissue on H&E slides, told apart by texture."""
