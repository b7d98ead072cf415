"""What is done with components: monitoring, clustering, denoising, classifying and tuning."""
